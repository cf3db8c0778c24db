// `package` builds what is published. `programs` builds, unchecked and quickly, what runs in
// processes of its own: the sample app and the tests' workers, which import the package by name.
import { execFileSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

const tsc = fileURLToPath(import.meta.resolve('typescript/bin/tsc'));

function compile(project, outDir, ...flags) {
  rmSync(outDir, { recursive: true, force: true });
  execFileSync(process.execPath, [tsc, '-p', project, ...flags], { stdio: 'inherit' });
}

if (process.argv[2] === 'package') {
  compile('tsconfig.esm.json', 'dist/esm');
  compile('tsconfig.cjs.json', 'dist/cjs', '--noCheck');
  writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
} else {
  compile('tsconfig.esm.json', 'dist/esm', '--noCheck');
  compile('tsconfig.programs.json', 'build');
}
