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
