// Fails when an import runs against the layers, or files import each other in a circle. Type imports count.
// The argument is the project's root; default: the current folder.
import { readFileSync } from 'node:fs';
import { join, posix, relative, sep } from 'node:path';
import ts from 'typescript';

const PACKAGE = 'nestjs-redisson';
/** A part of lib/ imports from its own layer and those before it. */
const LAYERS = [
  ['core'],
  ['options'],
  ['servers'],
  ['diagnosis', 'transactions'],
  ['primitives', 'databases'],
  ['cache', 'crashes'],
  ['once'],
  ['store', 'runtime'],
  ['client'],
  ['nest'],
  ['index', 'cli', 'testing', 'opentelemetry', 'typeorm', 'nestjs-cls', 'throttler'],
];
/** The same within lib/core, where anything that is not listed lies below these. */
const CORE_LAYERS = ['redis', 'waiting', 'holds'];
/** The parts of lib/ that may import from these scopes. */
const SCOPES = { '@nestjs': ['nest', 'testing', 'throttler'], '@opentelemetry': ['opentelemetry'] };

const root = process.argv[2] ?? '.';
const topOf = (path) => path.split('/')[0];
/** Each folder in lib/integrations is a part of its own. */
const partOf = (path) => posix.parse(path.replace('lib/integrations/', 'lib/').split('/')[1] ?? '').name;
const layerOf = (path) => LAYERS.findIndex((parts) => parts.includes(partOf(path)));
const corePartOf = (path) => posix.parse(path.split('/')[2] ?? '').name;
const coreLayerOf = (path) => CORE_LAYERS.indexOf(corePartOf(path));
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
  if (layerOf(target) > layerOf(file)) return `${partOf(target)} is above ${partOf(file)}`;
  const risesInCore =
    partOf(file) === 'core' && partOf(target) === 'core' && coreLayerOf(target) > coreLayerOf(file);
  return risesInCore ? `core/${corePartOf(target)} is above core/${corePartOf(file)}` : undefined;
}

function faultInSample(file, specifier) {
  const reachesIn = ['lib', 'dist'].includes(topOf(targetOf(file, specifier) ?? ''));
  return reachesIn ? `the sample imports the library as '${PACKAGE}'` : undefined;
}

function sourcesIn(folder) {
  return ts.sys
    .readDirectory(join(root, folder), ['.ts', '.mts', '.cts', '.js', '.mjs', '.cjs'], ['**/node_modules'])
    .map((file) => posix.join(...relative(root, file).split(sep)));
}

/** Parsed in full, since the compiler's quick scanner overlooks `export * as`. */
function importsOf(file) {
  const specifiers = [];
  function visit(node) {
    const isDynamic = ts.isCallExpression(node) && ['import', 'require'].includes(node.expression.getText());
    const specifier =
      node.moduleSpecifier ??
      (ts.isImportTypeNode(node) ? node.argument.literal : undefined) ??
      (ts.isExternalModuleReference(node) ? node.expression : undefined) ??
      (isDynamic ? node.arguments[0] : undefined);
    if (specifier && ts.isStringLiteralLike(specifier)) specifiers.push(specifier.text);
    ts.forEachChild(node, visit);
  }
  visit(ts.createSourceFile(file, readFileSync(join(root, file), 'utf8'), ts.ScriptTarget.Latest, true));
  return specifiers;
}

function check(files, faultIn) {
  return files.flatMap((file) =>
    importsOf(file).flatMap((specifier) => {
      const fault = faultIn(file, specifier);
      return fault === undefined ? [] : [`${file} imports ${specifier}: ${fault}`];
    }),
  );
}

/** Names one circle for each import that closes one. */
function circlesAmong(files) {
  const sourceOf = (target) => [target, target.replace(/js$/, 'ts')].find((file) => files.includes(file));
  const done = new Set();
  function visit(file, path) {
    if (path.includes(file)) {
      return [`${file} is in a circle: ${[...path.slice(path.indexOf(file)), file].join(' -> ')}`];
    }
    if (done.has(file)) return [];
    done.add(file);
    const targets = new Set(
      importsOf(file).flatMap((specifier) => sourceOf(targetOf(file, specifier) ?? '') ?? []),
    );
    return [...targets].flatMap((target) => visit(target, [...path, file]));
  }
  return files.flatMap((file) => visit(file, []));
}

const lib = sourcesIn('lib');
const sample = sourcesIn('sample-app');
const faults = [
  ...lib
    .filter((file) => layerOf(file) === -1)
    .map((file) => `${file} is in no layer: add it to tools/check-imports.mjs`),
  ...check(
    lib.filter((file) => layerOf(file) !== -1),
    faultInLib,
  ),
  ...check(sample, faultInSample),
  ...circlesAmong([...lib, ...sample, ...sourcesIn('tools'), ...sourcesIn('test')]),
];
for (const fault of faults) console.error(fault);
process.exitCode = faults.length === 0 ? 0 : 1;
