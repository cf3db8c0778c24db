// Type-checks each TypeScript block of the manual as a module of its own. A page whose examples import what only
// a test package installs is checked when that package's folder is the argument; the others are checked without one.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import ts from 'typescript';
import { programOf, readConfig, textOf } from './typescript-program.mjs';

// Blocks of every language are matched, so that a fence quoted inside one is not taken for a start.
const BLOCK = /^[ \t]*(`{3,})(\w*).*\n([^]*?)^[ \t]*\1[ \t]*$/gm;

const PACKAGES = { 'docs/transactions.md': 'test/transactions' };

const folder = process.argv[2] ?? '.';
// Not docs/guide, whose files import each other: test/package compiles and runs them as one app.
const manual = readdirSync('docs').map((file) => `docs/${file}`);
const pages = ['README.md', 'CONTRIBUTING.md', ...manual].filter(
  (page) => page.endsWith('.md') && existsSync(page) && (PACKAGES[page] ?? '.') === folder,
);

if (pages.length === 0) throw new Error(`No page belongs to ${folder}.`);

const texts = new Map();
const origins = new Map();
for (const page of pages) {
  const markdown = readFileSync(page, 'utf8');
  for (const { 2: language, 3: code, index } of markdown.matchAll(BLOCK)) {
    if (language !== 'ts' && language !== 'typescript') continue;
    const firstLine = markdown.slice(0, index).split('\n').length + 1;
    const file = resolve(folder, `${page}.${firstLine}.ts`);
    texts.set(file, code);
    origins.set(file, { page, firstLine });
  }
}

const program = programOf(texts, {
  ...readConfig('tsconfig.json').options,
  moduleDetection: ts.ModuleDetectionKind.Force,
  noUnusedLocals: false,
  noUnusedParameters: false,
});
for (const [name, { page, firstLine }] of origins) {
  const file = program.getSourceFile(name);
  for (const diagnostic of [
    ...program.getSyntacticDiagnostics(file),
    ...program.getSemanticDiagnostics(file),
  ]) {
    const { line } = file.getLineAndCharacterOfPosition(diagnostic.start);
    console.error(`${page}:${firstLine + line}: ${textOf(diagnostic)}`);
    process.exitCode = 1;
  }
}
console.log(`Checked ${texts.size} examples in ${pages.length} pages.`);
