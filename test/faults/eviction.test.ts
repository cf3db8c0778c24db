import { describe, expect, test } from '@jest/globals';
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
