import { describe, expect, test } from '@jest/globals';
import type { RedissonClient } from 'nestjs-redisson';
import { useRedis } from '../support/use-redis.js';

type Sequence = (client: RedissonClient, name: string) => Promise<unknown[]>;

/** Calls made in one tick, and what they give if they run in that order. */
const sequences: Record<string, [Sequence, unknown[]]> = {
  semaphore: [
    (client, name) => {
      const semaphore = client.getSemaphore(name);
      return Promise.all([
        semaphore.tryAcquire(),
        semaphore.release(),
        semaphore.tryAcquire(),
        semaphore.availablePermits(),
        semaphore.release(2),
        semaphore.drainPermits(),
        semaphore.availablePermits(),
      ]);
    },
    [false, undefined, true, 0, undefined, 2, 0],
  ],
  latch: [
    (client, name) => {
      const latch = client.getCountDownLatch(name);
      return Promise.all([
        latch.getCount(),
        latch.trySetCount(1),
        latch.getCount(),
        latch.countDown(),
        latch.trySetCount(5),
        latch.getCount(),
      ]);
    },
    [0, true, 1, undefined, true, 5],
  ],
  lock: [
    async (client, name) => {
      const lock = client.getLock(name);
      const hold = await lock.lock();
      const tryLock = () => lock.tryLock().then(Boolean);
      return Promise.all([
        tryLock(),
        lock.isLocked(),
        hold.release(),
        lock.isLocked(),
        tryLock(),
        lock.isLocked(),
      ]);
    },
    [false, true, undefined, false, true, true],
  ],
  'read/write lock': [
    async (client, name) => {
      const lock = client.getReadWriteLock(name);
      const hold = await lock.readLock().lock();
      const [read, write] = [lock.readLock(), lock.writeLock()].map(
        (side) => () => side.tryLock().then(Boolean),
      );
      return Promise.all([write!(), hold.release(), write!(), read!()]);
    },
    [false, undefined, true, false],
  ],
  permit: [
    async (client, name) => {
      const pool = client.getPermitExpirableSemaphore(name, { permits: 1 });
      const hold = await pool.acquire();
      const take = () => pool.tryAcquire().then(Boolean);
      return Promise.all([take(), hold.release(), pool.availablePermits(), take(), pool.availablePermits()]);
    },
    [false, undefined, 1, true, 0],
  ],
  limiter: [
    (client, name) => {
      const limiter = client.getRateLimiter(name, { rate: 2, per: '1h' });
      return Promise.all([limiter.availablePermits(), limiter.tryAcquire(), limiter.availablePermits()]);
    },
    [2, true, 1],
  ],
  cache: [
    async (client, name) => {
      const cache = client.getCache(name, { ttl: '1m' });
      await cache.putAfter('key', () => 'value');
      return Promise.all([cache.get('key'), cache.evict('key').then(() => {}), cache.get('key')]);
    },
    ['value', undefined, undefined],
  ],
};

describe.each(['standalone', 'sentinel', 'cluster'] as const)('on %s', (topology) => {
  const env = useRedis(topology);

  test.each(Object.entries(sequences))(
    "one client's calls on a %s keep their order",
    async (_, [run, right]) => {
      const client = env.client();
      // First on connections that have yet to open, then on enough names to fill batches.
      expect(await run(client, env.name())).toEqual(right);
      const outcomes = await Promise.all(Array.from({ length: 70 }, () => run(client, env.name())));
      expect(outcomes).toEqual(outcomes.map(() => right));
    },
  );
});

describe.each([false, true])('with replicaSync %s', (replicaSync) => {
  const env = useRedis('standalone');
  const [run, right] = sequences.semaphore!;

  test('32 names take no more commands than one', async () => {
    const proxy = await env.proxy();
    const client = env.client({ url: proxy.url, replicaSync });
    await Promise.all(Array.from({ length: 32 }, () => run(client, env.name())));
    expect(proxy.count(/^semaphore\./)).toBe(right.length);
  });

  test.each(['semaphore.acquire', 'semaphore.add'])('the order outlasts a cut during %s', async (script) => {
    const proxy = await env.proxy();
    const client = env.client({ url: proxy.url, replicaSync });
    const [outcome] = await Promise.all([run(client, env.name()), proxy.loseReply(script)]);
    expect(outcome).toEqual(right);
  });
});
