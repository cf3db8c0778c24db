import { expect, test } from '@jest/globals';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { repeat } from './waiting.js';

const redis = useRedis();
const JOBS = 'synchronizers/jobs.js';
const spawn = (count: number) =>
  Promise.all(repeat(count, () => redis.spawn(JOBS, { commandTimeout: '30s' })));

test('1,000 calls at once from three processes against a limit of 5 admit exactly 5', async () => {
  const workers = await spawn(3);
  await redis.client().getSemaphore('semaphore').trySetPermits(5);
  const admitted: Record<string, number> = {};
  for (const kind of ['window', 'gcra', 'semaphore', 'permits']) {
    const counts = await Promise.all(
      workers.map((worker, index) => worker.run<number>('rush', kind, kind, index === 0 ? 334 : 333)),
    );
    admitted[kind] = counts.reduce((sum, count) => sum + count);
  }
  expect(admitted).toEqual({ window: 5, gcra: 5, semaphore: 5, permits: 5 });
});

test('every waiter of a latch wakes, even in a process that was frozen through a reset', async () => {
  const latch = redis.client().getCountDownLatch('gate');
  await latch.trySetCount(1);
  const workers = await spawn(2);
  const waits = workers.map((worker) => worker.run('awaitLatch', 'gate', 20));
  for (const worker of workers) expect(await worker.event('waiting')).toBe(1);

  workers[0]!.pause();
  await latch.countDown();
  await latch.trySetCount(1);
  workers[0]!.resume();

  expect((await Promise.all(waits)).flat()).toEqual(repeat(40, () => true));
});

test("a killed holder's permits come back", async () => {
  const worker = await redis.spawn(JOBS, { lockWatchdogTimeout: '3s' });
  const pool = redis.client().getPermitExpirableSemaphore('pool', { permits: 3 });
  await worker.run('holdPermits', 'pool', 3, 2);
  expect(await pool.availablePermits()).toBe(1);

  await worker.kill();

  expect((await pool.acquire({ permits: 3, waitTime: '20s' })).held).toBe(true);
});

test('10,000 names of each self-cleaning kind leave no key', async () => {
  const [first, second] = await spawn(2);
  const used = await Promise.all([
    first!.run('useManyNames', ['lock', 'read', 'write', 'fair', 'fenced']),
    second!.run('useManyNames', ['multi', 'permits', 'window', 'gcra']),
  ]);
  expect(used).toEqual([50_000, 40_000]);

  await until(async () => (await redis.keys()).length === 0, { what: 'every key to go' }).catch(() => {});
  expect(await redis.keys()).toEqual([]);
}, 180_000);

test('10,000 opened latches leave only keys that expire within a minute', async () => {
  const worker = await redis.spawn(JOBS);
  expect(await worker.run('useManyNames', ['latch'])).toBe(10_000);

  expect(await redis.keys('latch:*')).toEqual([]);
  const lasting = `
    local lasting = {}
    for _, key in ipairs(redis.call('KEYS', '*')) do
      local ttl = redis.call('PTTL', key)
      if ttl == -1 or ttl > 60000 then lasting[#lasting + 1] = key end
    end
    return lasting`;
  for (const { admin } of await redis.topology.masters()) expect(await admin.eval(lasting, 0)).toEqual([]);
}, 120_000);
