import { execFile } from 'node:child_process';
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll } from '@jest/globals';

export const compilerOptions = {
  strict: true,
  lib: ['es5'],
  types: [],
  declaration: true,
  stripInternal: true,
  rootDir: 'lib',
};
const folders: string[] = [];

afterAll(() => Promise.all(folders.map((folder) => rm(folder, { recursive: true }))));

/** A scratch folder with these files. `run` starts one of tools/ there, and gives its exit code and stderr. */
export async function project(files: Record<string, string>) {
  const cwd = await mkdtemp(join(tmpdir(), 'nestjs-redisson-tools-'));
  folders.push(cwd);
  const write = async (file, text) => {
    await mkdir(dirname(join(cwd, file)), { recursive: true });
    await writeFile(join(cwd, file), text);
  };
  for (const [file, text] of Object.entries(files)) await write(file, text);
  const run = (tool, ...args) =>
    new Promise<[number, string]>((resolve) => {
      const script = fileURLToPath(new URL(`../../tools/${tool}.mjs`, import.meta.url));
      execFile(process.execPath, [script, ...args], { cwd }, (error, _, stderr) =>
        resolve([Number(error?.code ?? 0), stderr]),
      );
    });
  return { cwd, write, run };
}
