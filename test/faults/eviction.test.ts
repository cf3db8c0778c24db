import { describe, expect, jest, test } from '@jest/globals';
import type { RedissonClient } from 'nestjs-redisson';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { callEverything, everyCall, holdKinds } from './primitives.js';

const EVICTING = ['--maxmemory', '1gb', '--maxmemory-policy', 'allkeys-lru'];
const refusal = (policy: string) => ({
  code: 'REDIS_UNAVAILABLE',
  message: expect.stringMatching(/^Redis is set to evict keys.*noeviction.*allowEviction: true/),
  detail: expect.stringMatching(`cannot safely keep ".+": it evicts keys.*maxmemory-policy ${policy}`),
});

describe.each(['standalone', 'cluster'] as const)('on %s', (topology) => {
  const env = useRedis(topology, { replicas: 0 });
  async function configure(maxmemory: string, policy: string) {
    const { admin } = await env.topology.masterOf('name');
    await admin.config('SET', 'maxmemory', maxmemory);
    await admin.config('SET', 'maxmemory-policy', policy);
  }

  test.each([
    ['1gb', 'noeviction'],
    ['0', 'allkeys-lru'],
  ])('maxmemory %s with %s evicts nothing, and takes locks', async (maxmemory, policy) => {
    await configure(maxmemory, policy);
    expect((await env.client().getLock('name').lock()).held).toBe(true);
    expect(env.logs).toEqual([]);
  });

  test('a running client takes locks once the policy is mended', async () => {
    await configure('1gb', 'volatile-ttl');
    const lock = env.client().getLock('name');
    await expect(lock.lock()).rejects.toMatchObject(refusal('volatile-ttl'));
    await configure('1gb', 'noeviction');
    await until(() => lock.tryLock());
  });
});

describe('when a server begins to evict', () => {
  const env = useRedis('standalone', { replicas: 1 });

  test('a running client refuses new locks, and still releases those that it holds', async () => {
    const client = env.client();
    const hold = await client.getLock('held').lock();
    await env.admin.config('SET', 'maxmemory', '1gb');
    await env.admin.config('SET', 'maxmemory-policy', 'volatile-lru');
    const failure = await until(() =>
      client
        .getLock('name')
        .withLock(() => undefined)
        .catch((error) => error),
    );
    expect(failure).toMatchObject(refusal('volatile-lru'));
    await hold.release();
    expect(await env.admin.exists('held')).toBe(0);
  });
});

describe('on a server that evicts', () => {
  const env = useRedis('standalone', { args: EVICTING });
  const work = jest.fn();

  test.each<[string, (client: RedissonClient) => Promise<unknown>]>([
    ...holdKinds.map(({ kind, open }) => [kind, (client) => open(client, 'a').withLock(work)]),
    ['semaphore', (client) => client.getSemaphore('a').trySetPermits(1)],
    ['latch', (client) => client.getCountDownLatch('a').trySetCount(1)],
    ['record of once', (client) => client.getOnce('a', { ttl: '1m' }).run('key', work)],
  ])('a %s is refused before anything is written', async (_, use) => {
    await expect(use(env.client())).rejects.toMatchObject(refusal('allkeys-lru'));
    expect(work).not.toHaveBeenCalled();
    expect(await env.keys()).toEqual([]);
  });

  test('caches and rate limits work, with no warning', async () => {
    const client = env.client();
    await client.connect();
    const cache = client.getCache('products', { ttl: '1m', near: { maxEntries: 10 } });
    await cache.getOrLoad(1, () => 1, { tags: ['t'] });
    await cache.putAfter(1, () => 2);
    expect(await cache.get(1)).toBe(2);
    await cache.evictTagsAfter('t', () => {});
    await cache.clearAfter(() => {});
    const limiter = client.getRateLimiter('a', { rate: 1, per: '1m' });
    expect([await limiter.tryAcquire(), await limiter.tryAcquire()]).toEqual([true, false]);
    expect(env.logs).toEqual([]);
  });

  test('a lock is refused, and a cache write beside it is not', async () => {
    const client = env.client();
    const cache = client.getCache('products', { ttl: '1m' });
    const outcomes = await Promise.allSettled([client.getLock('a').lock(), cache.putAfter(1, () => 2)]);
    expect(outcomes).toMatchObject([{ reason: refusal('allkeys-lru') }, { value: 2 }]);
  });

  test.each([true, ' TRUE '])('everything works with allowEviction: %j', async (allowEviction) => {
    expect(await callEverything(env.client({ allowEviction }), 'name')).toEqual(everyCall('ok'));
    expect(env.logs).toEqual([]);
  });
});

describe('a user who may not ask for the policy', () => {
  const env = useRedis('standalone', {
    user: { username: 'app', password: 'secret', rules: ['~*', '&*', '+@all', '-@dangerous'] },
    args: EVICTING,
  });

  test('starts and works without a warning', async () => {
    const client = env.client();
    await client.connect();
    expect((await client.getLock('name').lock()).held).toBe(true);
    expect(env.logs).toEqual([]);
  });
});
