import { hostname } from 'node:os';
import { describe, expect, test } from '@jest/globals';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

const JOBS = 'operations/jobs.js';
const JAVA = '3f2c1a9e-7b4d-4c1e-9a55-0d6e8f7a1b2c:41';

describe('inspection', () => {
  const redis = useRedis();

  test('names the process that holds and the one that waits, in inspect(), the error and one warning', async () => {
    const [holder, waiter] = await Promise.all([redis.spawn(JOBS), redis.spawn(JOBS)]);
    holder.start('hold', 'order');
    await holder.event('held');
    waiter.start('hold', 'order', 'read');
    const client = redis.client();

    const info = await until(() => client.inspect('order').then((lock) => lock.waiting > 0 && lock));
    expect(info).toMatchObject({
      name: 'order',
      mode: 'write',
      holders: [{ client: 'nestjs-redisson', host: hostname(), pid: holder.pid }],
      waiting: 1,
      waiters: [{ host: hostname(), pid: waiter.pid, mode: 'read' }],
    });
    expect(info.ttl).toBeGreaterThan(10_000);
    const heldBy = `held by "${hostname()}" pid ${holder.pid}`;
    await expect(client.getLock('order').lock({ waitTime: 0 })).rejects.toHaveProperty(
      'detail',
      expect.stringContaining(heldBy),
    );

    expect(await waiter.event('log')).toContain(heldBy);
    expect((await client.inspect('order')).holders[0]!.age).toBeGreaterThanOrEqual(5000);
    holder.signal('release');
    await waiter.event('held');
    expect(waiter.emitted('log')).toHaveLength(1);
    expect(await client.inspect('order')).toMatchObject({
      mode: 'read',
      holders: [{ pid: waiter.pid }],
      waiting: 0,
    });
  });

  test('shows a free lock, and each live reader', async () => {
    const client = redis.client();
    expect(await client.inspect('doc')).toEqual({
      name: 'doc',
      mode: 'free',
      ttl: 0,
      holders: [],
      waiting: 0,
      waiters: [],
    });

    const lock = client.getReadWriteLock('doc').readLock();
    await Promise.all([lock.lock(), lock.lock(), lock.lock({ leaseTime: 1000 })]);
    expect((await client.inspect('doc')).holders).toHaveLength(3);
    await until(async () => (await client.inspect('doc')).holders.length === 2);
  });

  test('shows Java holders as such, and keeps the value of a string lock secret', async () => {
    const client = redis.client();
    await redis.admin.hset('plain', JAVA, 1);
    await redis.admin.hset('both', 'mode', 'write', `${JAVA}:write`, 1, JAVA, 1);
    await redis.admin.set('string', 'secret-token');

    const java = { id: JAVA, client: 'java', host: null, pid: null, age: null };
    expect(await client.listLocks()).toMatchObject([
      { name: 'both', mode: 'write', holders: [java] },
      { name: 'plain', mode: 'write', holders: [java], ttl: Infinity },
    ]);
    await expect(client.getLock('plain').lock({ waitTime: 0 })).rejects.toHaveProperty(
      'detail',
      expect.stringContaining(`Java Redisson client ${JAVA}`),
    );
    expect((await client.inspect('string')).holders).toMatchObject([{ id: '', client: 'other' }]);
  });

  test('lists the locks under a literal prefix, over many pages, and nothing else', async () => {
    const client = redis.client({ keyPrefix: 'a*:' });
    await Promise.all(
      Array.from({ length: 1500 }, (_, i) => redis.admin.hset(`a*:data:${i}`, 'mode', 'write')),
    );
    await redis.client({ keyPrefix: 'ab:' }).getLock('foreign').lock();
    await client.getPermitExpirableSemaphore('permits', { permits: 1 }).acquire();
    await client.getMultiLock('z', 'x', 'y').lock();

    const locks = await client.getCache('cache', { ttl: '1m' }).evictAfter('key', () => client.listLocks());
    expect(locks.map(({ name }) => name)).toEqual(['x', 'y', 'z']);
    for (const { admin } of await redis.topology.masters()) {
      expect(await admin.info('commandstats')).not.toContain('cmdstat_keys');
    }
  });
});
