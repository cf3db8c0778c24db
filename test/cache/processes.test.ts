import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { readHistory } from '../chaos/history.js';
import { freshReads } from '../chaos/rules/cache.js';
import { pressMemory } from '../support/memory-pressure.js';
import type { Worker } from '../support/spawn.js';
import { times } from '../support/topologies/topology.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { Address, Badge, User } from './entities.js';
import { ENDLESS, keepNear, nearOptions } from './near-support.js';
import { HOUR, mustNotLoad } from './support.js';

const redis = useRedis();
const JOBS = 'cache/jobs.js';
const SHORT_LEASE = { lockWatchdogTimeout: 3000 };
const products = () => redis.client().getCache('products', HOUR);
const readRow = () => redis.admin.get('row');

test('one load serves 200 cold readers in two processes', async () => {
  const workers = await times(2, () => redis.spawn(JOBS));
  const results = await Promise.all(workers.map((worker) => worker.run<number[]>('stampede', 100)));
  expect(results.flat()).toEqual(Array(200).fill(1));
  expect(await redis.admin.get('loads')).toBe('1');
});

test('another caller takes over from a loader that dies', async () => {
  const worker = await redis.spawn(JOBS, SHORT_LEASE);
  worker.start('loadUntilSignalled', 'never');
  await worker.event('loading');
  const cache = products();
  const read = cache.getOrLoad('a', () => 'taken over');
  await worker.kill();
  expect(await read).toBe('taken over');
  expect(await cache.get('a')).toBe('taken over');
});

describe.each(['putAfter', 'evictAfter'])('a process in %s', (method) => {
  test('leaves nothing stale when it is killed between the commit and the cache update', async () => {
    const cache = products();
    await redis.admin.set('row', 'old');
    await cache.getOrLoad('a', readRow);
    const worker = await redis.spawn(JOBS, SHORT_LEASE);
    worker.start('commitAndStall', method, 'new');
    await until(async () => (await cache.get('a')) === undefined);
    expect(await cache.getOrLoad('a', readRow)).toBe('old');
    worker.signal('commit');
    await worker.event('committed');
    await worker.kill();

    expect(await cache.getOrLoad('a', readRow)).toBe('new');
    await until(async () => (await cache.getOrLoad('a', readRow)) && cache.get('a'));
    expect(await cache.getOrLoad('a', mustNotLoad)).toBe('new');
  });

  test('does not overwrite a later write after a pause that outlasts its lease', async () => {
    const cache = products();
    const worker = await redis.spawn(JOBS, SHORT_LEASE);
    const first = worker.run('commitAndStall', method, 'first').catch((error) => error);
    worker.signal('commit');
    await worker.event('committed');
    worker.pause();
    await cache.putAfter('a', async () => (await redis.admin.set('row', 'second')) && 'second');
    worker.resume();
    worker.signal('finish');
    expect(await first).toMatchObject({ code: 'LOCK_LOST' });
    expect(await cache.getOrLoad('a', readRow)).toBe('second');
  });
});

test.each(['evictTagsAfter', 'clearAfter', 'evictTags in a unit', 'clear in a unit'])(
  'a process in %s leaves nothing stale when it is killed after the commit',
  async (way) => {
    const cache = products();
    const read = () => cache.getOrLoad('a', readRow, { tags: ['t'] });
    await redis.admin.set('row', 'old');
    await read();
    const worker = await redis.spawn(JOBS, SHORT_LEASE);
    worker.start('commitManyAndStall', way);
    await worker.event('hidden');
    expect(await read()).toBe('old');
    worker.signal('commit');
    await worker.event('committed');
    await worker.kill();
    expect(await read()).toBe('new');
    expect(await until(async () => (await read()) && cache.get('a'))).toBe('new');
  },
);

test('a writer that is killed after its commit leaves no near copy', async () => {
  const cache = redis.client().getCache('products', nearOptions({ lease: ENDLESS }));
  await keepNear(cache, 'a', 'old');
  const worker = await redis.spawn(JOBS, SHORT_LEASE);
  worker.start('commitAndStall', 'putAfter', 'new');
  worker.signal('commit');
  await worker.event('committed');
  await worker.kill();
  expect(await cache.getOrLoad('a', readRow)).toBe('new');
});

test('a process with near copies ends when its client closes, and holds up no writer', async () => {
  const worker = await redis.spawn(JOBS);
  await worker.run('keepCopy', ENDLESS, 'old');
  expect(await worker.close()).toBe(0);
  await redis.client().getCache('rows', HOUR).evict('key');
});

test('a process revives the classes that `type` declares, and misses on one that it has never seen', async () => {
  const cache = redis.client().getCache('products', { ...HOUR, type: [User, Address] });
  await cache.putAfter('declared', () => new User());
  await cache.putAfter('undeclared', () => Object.assign(new User(), { badge: new Badge() }));
  const worker = await redis.spawn(JOBS);
  expect(await worker.run('classesIn', 'declared')).toEqual(['User', 'Date', 'Address']);
  expect(await worker.run('classesIn', 'undeclared')).toBe('a miss');
});

describe('random reads and writes of keys and tags in four processes', () => {
  const database = useRedis('standalone');

  async function run(
    { plain = false, evicts = false, near = false, rest = 60, writes = 30 },
    given?: { writers: Worker[]; watchers: Worker[] },
  ) {
    const { writers, watchers } = given ?? { writers: await times(4, () => redis.spawn(JOBS)), watchers: [] };
    const folder = await mkdtemp(join(tmpdir(), 'nestjs-redisson-cache-'));
    const { url } = database.topology;
    const masters = evicts ? await redis.topology.masters() : [];
    const reliefs = await Promise.all(masters.map(({ admin }) => pressMemory(admin)));
    const runOn = (workers: Worker[], job: string, seed: string) =>
      Promise.all(
        workers.map((worker, index) =>
          worker.run(job, { folder, seed: `${seed}-${index}`, plain, evicts, near, writes, rest, url }),
        ),
      );
    try {
      await Promise.all([
        runOn(watchers, 'watchRows', 'watcher'),
        runOn(writers, 'readAndWrite', 'seed').then(() =>
          watchers.forEach((worker) => worker.signal('stop')),
        ),
      ]);
      const history = readHistory(folder);
      expect(history.cacheWrite).toHaveLength(writes * writers.length);
      expect(history.cacheRead!.length).toBeGreaterThan(120);
      return [...freshReads(history)];
    } finally {
      const evicted = await Promise.all(reliefs.map((relieve) => relieve()));
      await rm(folder, { recursive: true });
      expect(evicted).not.toContain(0);
    }
  }

  test('keep the promise', async () => expect(await run({})).toEqual([]));
  test('keep it on a server that evicts', async () => expect(await run({ evicts: true })).toEqual([]));
  test('keep it with near copies', async () => expect(await run({ near: true })).toEqual([]));
  // This server evicts the registry several times a second, and each loss holds writers up for a lease.
  test('keep it with near copies on a server that evicts', async () =>
    expect(await run({ near: true, evicts: true, writes: 8 })).toEqual([]));
  describe('with near copies, and two of them slow to hear', () => {
    const server = useRedis('standalone');
    // Writes leave time for copies to be made, so that many of them meet one.
    const settings = { near: true, rest: 300 };
    async function spawn(delay = 40) {
      const proxy = await server.proxy();
      const watchers = await times(2, () => server.spawn(JOBS, { url: proxy.url }));
      proxy.delayReplies(delay);
      return { watchers, writers: await times(2, () => server.spawn(JOBS)) };
    }

    test('keep it', async () => expect(await run(settings, await spawn())).toEqual([]));
    test('keep it when those two write as well', async () => {
      const { watchers, writers } = await spawn(20);
      expect(await run({ near: true }, { writers: [...watchers, ...writers], watchers: [] })).toEqual([]);
    });
    test('break it if writers await no confirmation', async () => {
      const workers = await spawn();
      await Promise.all(workers.writers.map((worker) => worker.run('skipConfirmations')));
      expect(await run(settings, workers)).not.toEqual([]);
    });
  });
  test('break it with plain cache-aside', async () => expect(await run({ plain: true })).not.toEqual([]));
});
