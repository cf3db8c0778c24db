// `package` builds what is published. `programs` builds, unchecked and quickly, what runs in
// processes of its own: the sample app and the tests' workers, which import the package by name.
// A folder that is up to date is left alone, so every script can ask for the build that it needs.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { readConfig } from './typescript-program.mjs';

const STAMPS = 'node_modules/.cache/nestjs-redisson';
const TSC = fileURLToPath(import.meta.resolve('typescript/bin/tsc'));

const tsc = (...args) => execFileSync(process.execPath, [TSC, ...args], { stdio: 'inherit' });

function filesIn(folder) {
  if (!existsSync(folder)) return [];
  return readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name))
    .sort();
}

/** Covers the output too, so that a file deleted or edited there is never trusted. */
function digestOf(inputs, outDir) {
  const hash = createHash('sha256').update(inputs);
  for (const file of filesIn(outDir)) hash.update(`\0${file}\0`).update(readFileSync(file));
  return hash.digest('hex');
}

/** tsc turns `await import()` into a `require` in a callback, where a bundler no longer sees the `try` around it. */
function inlineRequires(outDir) {
  const file = join(outDir, 'nest/optional-peers.js');
  if (!existsSync(file)) return;
  const deferred = /Promise\.resolve\(\)\.then\(\(\) => (__importStar\(require\('[^']+'\)\))\)/g;
  writeFileSync(file, readFileSync(file, 'utf8').replace(deferred, '$1'));
}

function compile(project, { check = false, extraFiles = {} } = {}) {
  const { fileNames, options } = readConfig(project);
  const { outDir } = options;
  // A program that imports the library's files has them compiled too, though its project does not list them.
  const sources = [...fileNames, ...filesIn('lib'), 'package.json', 'package-lock.json'].filter(existsSync);
  const texts = sources.map((file) => [file, readFileSync(file, 'utf8')]);
  const inputs = JSON.stringify([ts.version, options, extraFiles, texts]);
  const stamp = join(STAMPS, project);

  if (existsSync(stamp) && readFileSync(stamp, 'utf8') === digestOf(inputs, outDir)) {
    if (check) tsc('-p', project, '--noEmit');
    return;
  }
  rmSync(outDir, { recursive: true, force: true });
  tsc('-p', project, ...(check ? [] : ['--noCheck']));
  if (options.module === ts.ModuleKind.CommonJS) inlineRequires(outDir);
  for (const [file, text] of Object.entries(extraFiles)) writeFileSync(join(outDir, file), text);
  mkdirSync(STAMPS, { recursive: true });
  writeFileSync(stamp, digestOf(inputs, outDir));
}

if (process.argv[2] === 'package') {
  compile('tsconfig.esm.json', { check: true });
  compile('tsconfig.cjs.json', { extraFiles: { 'package.json': '{ "type": "commonjs" }\n' } });
} else {
  compile('tsconfig.esm.json');
  compile('tsconfig.programs.json');
}
