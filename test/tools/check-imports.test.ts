import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, it } from '@jest/globals';

const tool = fileURLToPath(new URL('../../tools/check-imports.mjs', import.meta.url));

function check(files: Record<string, string>) {
  const root = mkdtempSync(join(tmpdir(), 'nestjs-redisson-imports-'));
  try {
    for (const [file, text] of Object.entries(files)) {
      mkdirSync(dirname(join(root, file)), { recursive: true });
      writeFileSync(join(root, file), text);
    }
    const { status, stderr } = spawnSync(process.execPath, [tool, root], { encoding: 'utf8' });
    return { status, blamed: stderr.match(/^\S+/gm) ?? [] };
  } finally {
    rmSync(root, { recursive: true });
  }
}

const ALLOWED = {
  'lib/core/a.ts': "import 'ioredis'; // import '../client.js';",
  'lib/client.ts': "import './cache/a.js'; import './core/a.js';",
  'lib/nest/a.ts': "import '@nestjs/common'; import '../client.js';",
  'lib/testing/index.ts': "import '@nestjs/core'; import '../nest/a.js';",
  'lib/opentelemetry/index.ts': "import '@opentelemetry/api';",
  'sample-app/a.ts': "import 'nestjs-redisson'; import '@nestjs/core'; import '../tools/a.js';",
};

it('passes imports that follow the layers', () => {
  expect(check(ALLOWED)).toEqual({ status: 0, blamed: [] });
});

it('fails, and names each file that breaks a rule', () => {
  const forbidden = {
    'lib/cache/client.ts': "import type { A } from '../client.js';",
    'lib/cli/nest.ts': "import '@nestjs/common';",
    'lib/core/up.ts': "export * from '../primitives/a.js';",
    'lib/core/by-name.ts': "import 'nestjs-redisson';",
    'lib/core/outside.ts': "import '../../tools/a.js';",
    'lib/nest/entry.ts': "await import('../index.js');",
    'lib/nest/telemetry.ts': "import '@opentelemetry/api';",
    'lib/unknown/a.ts': '',
    'sample-app/shop/deep.ts': "import '../../lib/index.js';",
  };
  const { status, blamed } = check({ ...ALLOWED, ...forbidden });
  expect(status).toBe(1);
  expect(blamed.toSorted()).toEqual(Object.keys(forbidden).sort());
});

it('keeps the folders of the core in order', () => {
  const allowed = {
    'lib/runtime.ts': "import './core/holds/a.js'; import './core/redis/a.js';",
    'lib/core/holds/a.ts':
      "import '../waiting/a.js'; import '../redis/a.js'; import '../a.js'; import './b.js';",
    'lib/core/waiting/a.ts': "import '../redis/a.js'; import '../a.js';",
    'lib/core/redis/a.ts': "import '../a.js';",
    'lib/core/b.ts': "import './a.js';",
    'lib/primitives/redis/a.ts': "import '../../core/holds/a.js';",
  };
  const forbidden = {
    'lib/core/holds/up.ts': "import type { Runtime } from '../../runtime.js';",
    'lib/core/redis/deep/up.ts': "import '../../holds/a.js';",
    'lib/core/redis/up.ts': "import '../waiting/a.js';",
    'lib/core/up.ts': "import './redis/a.js';",
    'lib/core/waiting/up.ts': "let a: import('../holds/a.js').A;",
  };
  expect(check({ ...ALLOWED, ...allowed })).toEqual({ status: 0, blamed: [] });
  const { status, blamed } = check({ ...ALLOWED, ...allowed, ...forbidden });
  expect(status).toBe(1);
  expect(blamed.toSorted()).toEqual(Object.keys(forbidden).sort());
});

it('finds every circle, whatever kind of import closes it, and no diamond', () => {
  const files = {
    'lib/cache/a.ts': "import './b.js';",
    'lib/cache/b.ts': "export type { C } from './deep/c.js';",
    'lib/cache/deep/c.ts': "import type { A } from '../a.js';",
    'lib/cli/self.ts': "await import('./self.js');",
    'lib/primitives/top.ts': "import './left.js'; import './right.js';",
    'lib/primitives/left.ts': "import './bottom.js';",
    'lib/primitives/right.ts': "import './bottom.js';",
    'lib/primitives/bottom.ts': '',
    'sample-app/b.ts': "import './c.js';",
    'sample-app/c.ts': "let b: import('./b.js').B;",
    'tools/b.mjs': "import './c.mjs';",
    'tools/c.mjs': "export * as b from './b.mjs';",
    'test/b.ts': "import './b.js';",
    'test/neighbour/node_modules/theirs/a.js': "import './a.js';",
  };
  expect(check({ ...ALLOWED, ...files })).toEqual({
    status: 1,
    blamed: ['lib/cache/a.ts', 'lib/cli/self.ts', 'sample-app/b.ts', 'tools/b.mjs', 'test/b.ts'],
  });
});
