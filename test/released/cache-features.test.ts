import { expect, it } from '@jest/globals';
import type { Worker } from '../support/spawn.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { eachWay } from './versions.js';

const redis = useRedis();
const HOUR = { ttl: '1h' };
const down = () => Promise.reject(new Error('The database is down'));

const call = (worker: Worker, name: string, method: string, ...args: unknown[]) =>
  worker.run('call', ['getCache', name, HOUR], method, ...args);

// The current version runs in this process, since its options include functions.
eachWay(redis, { polling: true, ways: [['0.2.0', '0.2.0']] }, (versions) => {
  const open = (name: string, options: object) =>
    redis.client({ keyPrefix: versions.keyPrefix }).getCache<string>(name, { ...HOUR, ...options });
  const load = (name: string, value: string, gate?: string) =>
    versions.a
      .run<{ value: string }>('cache', 'getOrLoad', name, 'row', { value, gate })
      .then((r) => r.value);

  it('0.2.0 never serves an entry that is kept past its ttl, and its evictions end that entry', async () => {
    for (const evict of [['evict', 'row'], ['evictTags', 't'], ['clear']] as [string, string?][]) {
      const name = versions.name();
      const cache = open(name, { ttl: () => 30, staleIfError: '1h' });
      await cache.getOrLoad('row', () => 'old', { tags: ['t'] });
      await until(async () => (await cache.get('row')) === undefined);
      expect(await call(versions.a, name, 'get', 'row')).toBeUndefined();
      expect(await cache.getOrLoad('row', down)).toBe('old');
      await call(versions.a, name, ...evict);
      await expect(cache.getOrLoad('row', down)).rejects.toThrow('down');
    }
  });

  it('neither serves the entries of the other when the new one has a version, and evictions cross', async () => {
    const name = versions.name();
    const cache = open(name, { version: 2 });
    expect([await load(name, 'old'), await cache.getOrLoad('row', () => 'new')]).toEqual(['old', 'new']);
    await call(versions.a, name, 'evict', 'row');
    expect(await cache.getOrLoad('row', () => 'newer')).toBe('newer');
    expect(await load(name, 'old')).toBe('old');
    await cache.evict('row');
    expect(await call(versions.a, name, 'get', 'row')).toBeUndefined();
  });

  it("0.2.0 reads what a batch stored under refreshAhead, and its write voids that entry's refresh", async () => {
    const name = versions.name();
    const cache = open(name, { refreshAhead: '10m' });
    await cache.getOrLoadMany(['row'], () => new Map([['row', 'first']]));
    expect(await load(name, 'a miss')).toBe('first');
    await redis.admin.pexpire(cache.redisKey('row'), 60_000);
    let hasWritten = false;
    await cache.getOrLoad('row', async () => {
      await versions.a.run('cache', 'putAfter', name, 'row', { value: 'written' });
      hasWritten = true;
      return 'overtaken';
    });
    await until(() => hasWritten);
    expect([await cache.get('row'), await load(name, 'a miss')]).toEqual(['written', 'written']);
  });

  it("takes over from 0.2.0's load that hangs", async () => {
    const name = versions.name();
    const hung = load(name, 'hung', name);
    await versions.a.event(name);
    expect(await open(name, { waitTime: '10m' }).getOrLoad('row', () => 'fresh')).toBe('fresh');
    versions.a.signal(name);
    await hung;
    expect(await load(name, 'a miss')).toBe('fresh');
  });
});
