import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { compilerOptions, project } from './project.js';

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
