import { execFile } from 'node:child_process';
import { mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, expect, test } from '@jest/globals';

const compilerOptions = {
  strict: true,
  lib: ['es5'],
  types: [],
  declaration: true,
  stripInternal: true,
  rootDir: 'lib',
};
const folders: string[] = [];

async function project(files: Record<string, string>) {
  const cwd = await mkdtemp(join(tmpdir(), 'nestjs-redisson-checks-'));
  folders.push(cwd);
  const write = async (file, text) => {
    await mkdir(dirname(join(cwd, file)), { recursive: true });
    await writeFile(join(cwd, file), text);
  };
  for (const [file, text] of Object.entries(files)) await write(file, text);
  const run = (tool, ...args) =>
    new Promise((resolve) => {
      const script = fileURLToPath(new URL(`../../tools/${tool}.mjs`, import.meta.url));
      execFile(process.execPath, [script, ...args], { cwd }, (error, _, stderr) =>
        resolve([error?.code ?? 0, stderr]),
      );
    });
  return { cwd, write, run };
}

const library = (options: string) => ({
  'package.json': JSON.stringify({ name: 'demo', exports: { '.': { import: './index.js' } } }),
  'tsconfig.esm.json': JSON.stringify({ compilerOptions, include: ['lib'] }),
  'lib/options.ts': options,
  'lib/index.ts': `import type { Options } from './options';
    export class Demo {
      private secret = 1;
      /** @internal */
      hidden(): void {}
      open(options: Options): void {}
    }`,
});

afterAll(() => Promise.all(folders.map((folder) => rm(folder, { recursive: true }))));

test.concurrent('check:api notices a change to a type that is only reached', async () => {
  const { cwd, write, run } = await project(library('export interface Options { ttl?: number }'));
  expect(await run('check-api', '--write')).toEqual([0, '']);
  expect(await readFile(join(cwd, 'api.snapshot.txt'), 'utf8')).not.toMatch(/secret|hidden/);

  await write('lib/options.ts', 'export interface Options { ttl: number }');
  expect(await run('check-api')).toEqual([1, expect.stringContaining('+    ttl: number;')]);
});

test.concurrent('check:api refuses any, even an inferred one', async () => {
  const { run } = await project(library("export class Options { data = JSON.parse('1') }"));
  expect(await run('check-api', '--write')).toEqual([1, expect.stringContaining('Options has `any`')]);
});

test.concurrent('check:docs checks each block alone, and names the page and line', async () => {
  const block = (language, code) => `\`\`\`${language}\n${code}\n\`\`\`\n`;
  const { run } = await project({
    'tsconfig.json': JSON.stringify({ compilerOptions }),
    'README.md': block('ts', 'const one = 1;') + block('sh', 'npm test') + block('ts', 'const one = 2;'),
    'docs/page.md': `# Page\n${block('ts', 'const two = 2;\none + two;')}`,
  });
  expect(await run('check-docs')).toEqual([1, "docs/page.md:4: Cannot find name 'one'.\n"]);
});
