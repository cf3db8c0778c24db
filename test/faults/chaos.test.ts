import { execFile } from 'node:child_process';
import { rm } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from '@jest/globals';

const MAIN = fileURLToPath(new URL('../../build/test/chaos/main.js', import.meta.url));

test('a chaos run fails on a lock that is never renewed, and on an evicted value that is served as stale', async () => {
  const flags = ['--unsafe', '--topology', 'standalone', '--duration', '15s'];
  const failure = await promisify(execFile)(process.execPath, [MAIN, ...flags]).catch((error) => error);
  const folder = /^The history is in (.*)/m.exec(failure.stdout)?.[1];
  if (folder) await rm(folder, { recursive: true });
  expect(failure.stdout).toMatch(/capacity: report had more live holders than it allows/);
  expect(failure.stdout).toMatch(/A read of expiring:\w+ was stale/);
  expect(failure.code).toBe(1);
}, 120_000);
