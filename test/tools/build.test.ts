import { readFile, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { compilerOptions, project } from './project.js';

const config = (outDir: string, include: string, rootDir = include) =>
  JSON.stringify({ compilerOptions: { ...compilerOptions, outDir, rootDir }, include: [include] });

async function built(source: string) {
  const { cwd, write, run } = await project({
    'tsconfig.esm.json': config('dist/esm', 'lib'),
    'tsconfig.cjs.json': config('dist/cjs', 'lib'),
    'tsconfig.programs.json': config('build', 'test', '.'),
    'lib/index.ts': source,
    'test/worker.ts': "import '../lib/index';",
  });
  const build = async (what: string) => (await run('build', what))[0];
  expect(await build('programs')).toBe(0);
  return {
    write,
    build,
    read: (file: string) => readFile(join(cwd, file), 'utf8'),
    remove: (file: string) => rm(join(cwd, file)),
    writtenAt: async (file: string) => (await stat(join(cwd, file))).mtimeMs,
  };
}

test('leaves what is up to date alone, yet checks the types of a package', async () => {
  const { build, writtenAt } = await built("export const one: number = 'one';");
  const times = () => Promise.all(['dist/esm/index.js', 'build/test/worker.js'].map(writtenAt));
  const before = await times();
  expect([await build('programs'), await build('package')]).toEqual([0, 1]);
  expect(await times()).toEqual(before);
});

test('builds again after a change to a source or to the output', async () => {
  const { build, read, write, remove } = await built('export const one = 1;');
  await write('lib/index.ts', 'export const two = 2;');
  await build('programs');
  expect(await read('dist/esm/index.js')).toContain('two');
  expect(await read('build/lib/index.js')).toContain('two');

  await write('dist/esm/index.js', 'edited');
  await remove('build/test/worker.js');
  await build('programs');
  expect(await read('dist/esm/index.js')).toContain('two');
  expect(await read('build/test/worker.js')).toContain('lib/index');
});
