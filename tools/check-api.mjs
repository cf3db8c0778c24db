// Compares the public API with its snapshot: what each entry point exports, and every declaration
// of ours that those exports reach. `--write` accepts the changes.
import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { relative, resolve } from 'node:path';
import ts from 'typescript';
import { programOf, readConfig } from './typescript-program.mjs';

const SNAPSHOT = 'api.snapshot.txt';

const { fileNames, options } = readConfig('tsconfig.esm.json');
// Beside the sources, where the folders that module resolution looks for exist.
const emitting = { ...options, outDir: undefined, emitDeclarationOnly: true, noCheck: true };
const declarations = new Map();
ts.createProgram(fileNames, emitting).emit(undefined, (file, text) =>
  declarations.set(resolve(file).replace(/\.d\.ts$/, '.ts'), text),
);
const program = programOf(declarations, options);
const checker = program.getTypeChecker();
const printer = ts.createPrinter({ removeComments: true });

const reached = new Set();
const faults = [];

const nameOf = (statement) => (statement.declarationList?.declarations[0] ?? statement).name?.text;
const isPrivate = (member) =>
  ts.getCombinedModifierFlags(member) & ts.ModifierFlags.Private ||
  (member.name && ts.isPrivateIdentifier(member.name));
const targetOf = (symbol) =>
  symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;

function reach(symbol) {
  for (const declaration of targetOf(symbol).declarations ?? []) {
    const statement = ts.findAncestor(declaration, (node) => node.parent && ts.isSourceFile(node.parent));
    if (!statement || reached.has(statement) || !declarations.has(statement.parent.fileName)) continue;
    reached.add(statement);
    visit(statement, `${relative('.', statement.parent.fileName)}: ${nameOf(statement)}`);
  }
}

function visit(node, place) {
  if (ts.isClassElement(node) && isPrivate(node)) return;
  if (node.kind === ts.SyntaxKind.AnyKeyword) faults.push(`${place} has \`any\` in its public type.`);
  const symbol = ts.isIdentifier(node) && checker.getSymbolAtLocation(node);
  if (symbol) reach(symbol);
  ts.forEachChild(node, (child) => visit(child, place));
}

function print(statement) {
  const { modifiers, name, typeParameters, heritageClauses, members } = statement;
  const shown = ts.isClassDeclaration(statement)
    ? ts.factory.updateClassDeclaration(
        statement,
        modifiers,
        name,
        typeParameters,
        heritageClauses,
        members.filter((member) => !isPrivate(member)),
      )
    : statement;
  return printer
    .printNode(ts.EmitHint.Unspecified, shown, statement.parent)
    .replace(/^(export )?(declare )?/, '');
}

function listExports(title, source) {
  const lines = checker
    .getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(source)))
    .map((symbol) => {
      reach(symbol);
      const isValue =
        targetOf(symbol).flags & ts.SymbolFlags.Value &&
        !symbol.declarations.some(ts.isTypeOnlyExportDeclaration);
      return `${isValue ? 'value' : 'type'} ${symbol.name}`;
    });
  return [`// Exports of ${title}`, ...lines.sort()].join('\n');
}

const { name, exports } = JSON.parse(readFileSync('package.json', 'utf8'));
const sourceOf = (built) => resolve(options.rootDir, built.replace('dist/esm/', '').replace(/js$/, 'ts'));
const sources = new Map(
  Object.keys(exports)
    .filter((path) => exports[path].import)
    .map((path) => [name + path.slice(1), sourceOf(exports[path].import)]),
);
const entryPoints = [...sources].map(([title, source]) => listExports(title, source));
const shapes = [...reached].map((statement) => `${nameOf(statement)}\0${print(statement)}`).sort();
const api = `${[...entryPoints, '// Declarations', ...shapes.map((shape) => shape.split('\0')[1])].join('\n\n')}\n`;

if (faults.length > 0) {
  console.error([...new Set(faults)].join('\n'));
  process.exitCode = 1;
} else if (process.argv.includes('--write')) {
  writeFileSync(SNAPSHOT, api);
} else if (api !== readFileSync(SNAPSHOT, 'utf8')) {
  spawnSync('diff', ['-u', SNAPSHOT, '-'], { input: api, stdio: ['pipe', 2, 2] });
  console.error('The public API has changed. If that is meant, run: npm run check:api -- --write');
  process.exitCode = 1;
}
