import { afterEach, expect, test } from '@jest/globals';
import { Redis } from 'ioredis';
import { startRedis } from '../../tools/redis-server.js';
import { until } from '../support/until.js';
import { Shop, START_TIMEOUT } from './shop.js';

let shop: Shop;

afterEach(() => shop.dispose());

/** Starts the shop with no REDIS_URL, and returns the pids of its replicas and its server, mid flash sale. */
async function startAlone() {
  shop = new Shop();
  await shop.printed('Flash sale');
  const redis = new Redis(`redis://${shop.redisHost}`);
  const redisPid = Number(/process_id:(\d+)/.exec(await redis.info('server'))![1]);
  redis.disconnect();
  const pids = [...shop.replicas.map(({ pid }) => pid), redisPid];
  expect(pids.filter(isRunning)).toHaveLength(3);
  expect(shop.tempFiles).not.toEqual([]);
  return pids;
}

function isRunning(pid: number) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

test(
  'Ctrl-C leaves no process and no file',
  async () => {
    const pids = await startAlone();
    shop.pressCtrlC();
    expect(await shop.ended).toBe(0);
    expect(pids.filter(isRunning)).toEqual([]);
    expect(shop.tempFiles).toEqual([]);
  },
  START_TIMEOUT,
);

test(
  'Ctrl-C also ends a replica that a scenario has started',
  async () => {
    shop = new Shop();
    await shop.printed();
    const run = shop.call(0, 'POST /demo/scenarios', { scenario: 'whole-lease' }).catch(() => {});
    const spare = await until(
      () => shop.query<{ pid: number }>("SELECT pid FROM replicas WHERE name = 'C'")[0],
      { timeout: 60_000 },
    );
    shop.pressCtrlC();
    expect(await shop.ended).toBe(0);
    await run;
    expect(isRunning(spare.pid)).toBe(false);
    expect(shop.tempFiles).toEqual([]);
  },
  START_TIMEOUT,
);

test('a replica that dies stops the rest', async () => {
  const pids = await startAlone();
  process.kill(pids[1]!, 'SIGKILL');
  expect(await shop.ended).toBe(1);
  expect(shop.output).toContain('Replica B ended (SIGKILL)');
  expect(pids.filter(isRunning)).toEqual([]);
  expect(shop.tempFiles).toEqual([]);
});

test('a wrong password in REDIS_URL is named as the cause, and not printed', async () => {
  const server = await startRedis({ args: ['--requirepass', 'right'] });
  try {
    shop = new Shop(`redis://:mistyped-secret@127.0.0.1:${server.port}`);
    expect(await shop.ended).toBe(1);
    expect(shop.output).toMatch(/password/i);
    expect(shop.output).not.toContain('mistyped-secret');
    expect(shop.tempFiles).toEqual([]);
  } finally {
    await server.stop();
  }
});
