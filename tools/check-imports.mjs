// Fails when an import runs against the layers. The argument is the project's root; default: the current folder.
import { readdirSync, readFileSync } from 'node:fs';
import { join, posix, sep } from 'node:path';
import ts from 'typescript';

const PACKAGE = 'nestjs-redisson';
/** A part of lib/ imports from its own layer and those before it. */
const LAYERS = [
  ['core'],
  ['diagnosis', 'transactions'],
  ['primitives'],
  ['cache'],
  ['store', 'runtime'],
  ['client'],
  ['nest'],
  ['index', 'cli', 'testing', 'opentelemetry'],
];
/** The parts of lib/ that may import from these scopes. */
const SCOPES = { '@nestjs': ['nest', 'testing'], '@opentelemetry': ['opentelemetry'] };

const root = process.argv[2] ?? '.';
const topOf = (path) => path.split('/')[0];
const partOf = (path) => posix.parse(path.split('/')[1] ?? '').name;
const layerOf = (path) => LAYERS.findIndex((parts) => parts.includes(partOf(path)));
const targetOf = (file, specifier) =>
  specifier.startsWith('.') ? posix.join(posix.dirname(file), specifier) : undefined;

function faultInLib(file, specifier) {
  const target = targetOf(file, specifier);
  if (target === undefined) {
    if (topOf(specifier) === PACKAGE) return 'lib/ imports its own files by path';
    const allowed = SCOPES[topOf(specifier)];
    if (allowed === undefined || allowed.includes(partOf(file))) return undefined;
    return `only ${allowed.map((part) => `lib/${part}`).join(' and ')} may`;
  }
  if (topOf(target) !== 'lib') return 'that is outside lib/';
  return layerOf(target) > layerOf(file) ? `${partOf(target)} is above ${partOf(file)}` : undefined;
}

function faultInSample(file, specifier) {
  const reachesIn = ['lib', 'dist'].includes(topOf(targetOf(file, specifier) ?? ''));
  return reachesIn ? `the sample imports the library as '${PACKAGE}'` : undefined;
}

function sourcesIn(folder) {
  return readdirSync(join(root, folder), { recursive: true })
    .filter((file) => /\.[cm]?[jt]s$/.test(file))
    .map((file) => posix.join(folder, ...file.split(sep)))
    .sort();
}

function check(files, faultIn) {
  return files.flatMap((file) =>
    ts
      .preProcessFile(readFileSync(join(root, file), 'utf8'), true, true)
      .importedFiles.flatMap(({ fileName }) => {
        const fault = faultIn(file, fileName);
        return fault === undefined ? [] : [`${file} imports ${fileName}: ${fault}`];
      }),
  );
}

const lib = sourcesIn('lib');
const faults = [
  ...lib
    .filter((file) => layerOf(file) === -1)
    .map((file) => `${file} is in no layer: add it to tools/check-imports.mjs`),
  ...check(
    lib.filter((file) => layerOf(file) !== -1),
    faultInLib,
  ),
  ...check(sourcesIn('sample-app'), faultInSample),
];
for (const fault of faults) console.error(fault);
process.exitCode = faults.length === 0 ? 0 : 1;
