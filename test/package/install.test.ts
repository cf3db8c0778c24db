import { existsSync } from 'node:fs';
import { mkdtemp, rm, stat } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { useRedis } from '../support/use-redis.js';
import { addPeers, APPS, CHECKOUT, createApp, INSTALL_TIMEOUT, pack, run } from './apps.js';

const redis = useRedis('standalone');
let scratch: string;

beforeAll(async () => {
  scratch = await mkdtemp(join(tmpdir(), 'nestjs-redisson-package-'));
});

afterAll(() => rm(scratch, { recursive: true, force: true }), INSTALL_TIMEOUT);

/** Resolves only if the program ends by itself, and well. */
const runProgram = (folder: string, file: string) =>
  run(folder, process.execPath, [file, redis.topology.url], 50_000);

describe('the packed tarball', () => {
  let tarball: string;
  let builtBeforePacking: number;
  const builtAt = async () => (await stat(join(CHECKOUT, 'dist/esm/index.js'))).mtimeMs;

  beforeAll(async () => {
    builtBeforePacking = await builtAt();
    tarball = await pack(scratch);
  }, INSTALL_TIMEOUT);

  it('is made without touching the build that other suites run', async () => {
    expect(await builtAt()).toBe(builtBeforePacking);
  });

  it('holds the builds, the docs and what they link to, and nothing else', async () => {
    const files = (await run(scratch, 'tar', ['-tzf', tarball])).split('\n');
    const published =
      /^package\/(dist\/(esm|cjs)\/|docs\/(guide\/)?[^/]+$|sample-app\/(patterns|shop)\/|(package\.json|\w+\.md|LICENSE)$)/;
    expect(files).toContain('package/LICENSE');
    expect(files.filter((file) => !published.test(file))).toEqual([]);
  });

  describe.each(APPS)('in an app on $title', (app) => {
    const folder = () => join(scratch, `tarball-${app.type}`);

    beforeAll(() => createApp(folder(), app, `file:${tarball}`), INSTALL_TIMEOUT);

    it('guards methods, without the optional peers', async () => {
      for (const peer of ['@opentelemetry', '@nestjs/throttler', 'cron'])
        expect(existsSync(join(folder(), 'node_modules', peer))).toBe(false);
      expect(await runProgram(folder(), 'dist/main.js')).toBe('guarded');
    });

    it('runs every primitive, and survives cut connections', async () => {
      expect(await runProgram(folder(), 'dist/primitives.js')).toBe('exercised');
    });

    it('follows transactions, without the database libraries', async () => {
      for (const peer of ['typeorm', '@nestjs-cls'])
        expect(existsSync(join(folder(), 'node_modules', peer))).toBe(false);
      expect(await runProgram(folder(), 'dist/transactions.js')).toBe('followed');
    });

    it('shares errors and holds between the ESM and CommonJS builds', async () => {
      expect(await runProgram(folder(), 'both-builds.mjs')).toBe('shared');
    });

    describe('once it has the throttler and the scheduler', () => {
      beforeAll(() => addPeers(folder(), app), INSTALL_TIMEOUT);

      it('limits callers and runs ticks', async () => {
        expect(await runProgram(folder(), 'dist/peers.js')).toBe('throttled and scheduled');
      });
    });
  });
});

// Slow: npm clones the last commit, installs its dev dependencies and builds it.
if (process.env.TEST_GIT_INSTALL === '1') {
  describe('a git URL', () => {
    it.each(APPS)(
      'installs into an app on $title and guards methods',
      async (app) => {
        const folder = join(scratch, `git-${app.type}`);
        const commit = await run(CHECKOUT, 'git', ['rev-parse', 'HEAD']);
        await createApp(folder, app, `git+${pathToFileURL(CHECKOUT).href.replace(/\/$/, '')}#${commit}`);
        expect(await runProgram(folder, 'dist/main.js')).toBe('guarded');
      },
      INSTALL_TIMEOUT,
    );
  });
}
