import { describe, expect, test } from '@jest/globals';
import type { RedissonClient } from 'nestjs-redisson';
import { useRedis } from '../support/use-redis.js';

describe.each(['standalone', 'sentinel', 'cluster'] as const)('on %s', (topology) => {
  const env = useRedis(topology);

  test.each([
    ['volatile-lru', 1],
    ['allkeys-lfu', 1],
    ['noeviction', 0],
  ])('a master with maxmemory-policy %s draws %i warnings', async (policy, warnings) => {
    const master = (await env.topology.masters()).at(-1)!;
    await master.admin.config('SET', 'maxmemory-policy', policy);
    const client = env.client();
    await Promise.all([client.connect(), client.connect()]);
    await client.getLock('name').withLock(() => {});
    await client.connect();
    expect(env.logs).toEqual(Array(warnings).fill(expect.stringContaining(`maxmemory-policy ${policy}`)));
  });
});

describe('on a server that evicts', () => {
  const env = useRedis('standalone', { args: ['--maxmemory-policy', 'allkeys-lru'] });

  test.each<[string, (client: RedissonClient) => Promise<unknown>]>([
    ['lock', (client) => client.getLock('a').tryLock()],
    ['permit', (client) => client.getPermitExpirableSemaphore('a', { permits: 1 }).tryAcquire()],
    ['semaphore', (client) => client.getSemaphore('a').trySetPermits(1)],
    ['latch', (client) => client.getCountDownLatch('a').trySetCount(1)],
    ['limiter', (client) => client.getRateLimiter('a', { rate: 1, per: '1s' }).tryAcquire()],
  ])('a client draws no warning while it only caches, and one at its first %s', async (_, use) => {
    const client = env.client();
    await client.connect();
    const cache = client.getCache('products', { ttl: '1m' });
    await cache.getOrLoad(1, () => 1);
    await cache.putAfter(1, () => 2);
    expect(env.logs).toEqual([]);
    await use(client);
    await use(client);
    expect(env.logs).toEqual([expect.stringContaining('maxmemory-policy allkeys-lru')]);
  });
});

describe('a user who may not ask for the policy', () => {
  const env = useRedis('standalone', {
    user: { username: 'app', password: 'secret', rules: ['~*', '&*', '+@all', '-@dangerous'] },
    args: ['--maxmemory-policy', 'allkeys-lru'],
  });

  test('starts and works without a warning', async () => {
    const client = env.client();
    await client.connect();
    expect((await client.getLock('name').lock()).held).toBe(true);
    expect(env.logs).toEqual([]);
  });
});
