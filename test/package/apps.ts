import { execFile } from 'node:child_process';
import { cp, readdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const CHECKOUT = fileURLToPath(new URL('../..', import.meta.url));
export const INSTALL_TIMEOUT = 600_000;

export const APPS = [
  {
    title: 'Nest 12, ESM, ioredis 6',
    type: 'module',
    module: 'nodenext',
    nest: '12',
    schedule: '12',
    ioredis: '6',
    typescript: '~6.0',
  },
  {
    title: 'Nest 11, CommonJS, ioredis 5',
    type: 'commonjs',
    module: 'commonjs',
    nest: '11',
    schedule: '6',
    ioredis: process.env.TEST_IOREDIS_5 || '5',
    typescript: '5',
  },
];

/** Resolves to the output, and rejects with all of it. */
export function run(
  cwd: string,
  program: string,
  args: string[],
  timeout = INSTALL_TIMEOUT,
): Promise<string> {
  // `npm run` describes the checkout in these, and the app must know nothing of it.
  const env = Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) => !/^npm_(package|lifecycle|config_local_prefix)/.test(name),
    ),
  );
  return new Promise((resolve, reject) => {
    execFile(program, args, { cwd, env, timeout, killSignal: 'SIGKILL' }, (error, stdout) => {
      if (error) reject(new Error(`${error.message}\n${stdout}`));
      else resolve(stdout.trim());
    });
  });
}

/** Resolves to the path of the tarball. */
export async function pack(folder: string): Promise<string> {
  await run(CHECKOUT, 'npm', ['pack', '--pack-destination', folder]);
  return join(
    folder,
    (await readdir(folder)).find((file) => file.endsWith('.tgz'))!,
  );
}

type App = (typeof APPS)[number];

export async function createApp(folder: string, app: App, source: string): Promise<void> {
  await cp(join(CHECKOUT, 'test/package/app'), folder, { recursive: true });
  await install(folder, app, source);
  await compile(folder);
}

/** Installs the library from `source`. Without neighbours, whose types are not ours, it checks its declarations too. */
export async function install(
  folder: string,
  app: App,
  source: string,
  neighbours: Record<string, string> = {},
): Promise<void> {
  const write = (file: string, content: object) => writeFile(join(folder, file), JSON.stringify(content));
  await write('package.json', {
    private: true,
    type: app.type,
    dependencies: {
      '@nestjs/common': app.nest,
      '@nestjs/core': app.nest,
      '@nestjs/platform-express': app.nest,
      '@types/node': '20',
      ioredis: app.ioredis,
      'nestjs-redisson': source,
      'reflect-metadata': '0.2',
      rxjs: '7',
      typescript: app.typescript,
      ...neighbours,
    },
  });
  // As in a new Nest project there is no `lib`, and so no `esnext.disposable`.
  await write('tsconfig.json', {
    compilerOptions: {
      module: app.module,
      target: 'es2023',
      types: ['node'],
      strict: true,
      esModuleInterop: true,
      declaration: true,
      experimentalDecorators: true,
      emitDecoratorMetadata: true,
      skipLibCheck: Object.keys(neighbours).length > 0,
      rootDir: '.',
      outDir: 'dist',
    },
  });
  await npmInstall(folder);
}

/** Gives an app the throttler, the scheduler and a program that uses them. */
export async function addPeers(folder: string, app: (typeof APPS)[number]): Promise<void> {
  await cp(join(CHECKOUT, 'test/package/peers'), folder, { recursive: true });
  await npmInstall(folder, '@nestjs/throttler@6', `@nestjs/schedule@${app.schedule}`);
  await compile(folder);
}

export const compile = (folder: string) => run(folder, process.execPath, ['node_modules/typescript/bin/tsc']);

const npmInstall = (folder: string, ...packages: string[]) =>
  run(folder, 'npm', ['install', '--no-audit', '--no-fund', '--prefer-offline', ...packages]);
