import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, afterEach, beforeAll } from '@jest/globals';
import ts from 'typescript';
import { until } from '../support/until.js';

const HERE = fileURLToPath(new URL('.', import.meta.url));

/** Each as `nest new` sets it up, so that both of our builds are used. */
export const NESTS = [
  { version: 11, module: ts.ModuleKind.CommonJS, extension: '.cjs' },
  { version: 12, module: ts.ModuleKind.ESNext, extension: '.mjs' },
];

/** Runs the programs in apps/ beside one version of Nest, with the built package as their dependency. With `keep`, they outlive a test. */
export function usePrograms({ version, module, extension }: (typeof NESTS)[number], { keep = false } = {}) {
  // Of its own, as test files run side by side.
  const folder = join(HERE, `nest-${version}`, 'build', process.env.JEST_WORKER_ID!);
  const children: ChildProcess[] = [];

  beforeAll(() => {
    const installed = join(folder, 'node_modules/nestjs-redisson');
    rmSync(folder, { recursive: true, force: true });
    mkdirSync(installed, { recursive: true });
    for (const path of ['package.json', 'dist'])
      cpSync(join(HERE, '../..', path), join(installed, path), { recursive: true });
    const compilerOptions = {
      module,
      target: ts.ScriptTarget.ES2022,
      experimentalDecorators: true,
      emitDecoratorMetadata: true,
    };
    for (const file of readdirSync(join(HERE, 'apps'))) {
      const { outputText } = ts.transpileModule(readFileSync(join(HERE, 'apps', file), 'utf8'), {
        compilerOptions,
      });
      const program = outputText.replaceAll(/(['"]\.\/[\w-]+)\.js/g, `$1${extension}`);
      writeFileSync(join(folder, file.replace('.ts', extension)), program);
    }
  });

  (keep ? afterAll : afterEach)(() => children.splice(0).forEach((child) => child.kill('SIGKILL')));

  return (name: string, settings: object) => {
    const child = spawn(process.execPath, [join(folder, name + extension), JSON.stringify(settings)], {
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    children.push(child);
    let output = '';
    child.stdout.setEncoding('utf8').on('data', (text: string) => (output += text));
    return {
      child,
      /** Resolves to the exit code and the signal. */
      ended: once(child, 'close'),
      count: (line: string) => output.split('\n').filter((each) => each === line).length,
      lines: (start: string) => output.split('\n').filter((line) => line.startsWith(start)),
      /** The first whole line that starts so. */
      line: (start: string) =>
        until(
          () =>
            output
              .split('\n')
              .slice(0, -1)
              .find((line) => line.startsWith(start)),
          {
            what: `${name} to print ${start}`,
            timeout: 40_000,
          },
        ),
    };
  };
}
