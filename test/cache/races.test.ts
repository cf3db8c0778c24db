import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, jest, test } from '@jest/globals';
import { type Cache, LockNotAcquiredError } from 'nestjs-redisson';
import { times } from '../support/topologies/topology.js';
import { deferred } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { HOUR, mustNotLoad, stalled } from './support.js';

const redis = useRedis();
const products = (options = {}) => redis.client().getCache('products', { ...HOUR, ...options });

const changes: [string, (cache: Cache) => Promise<unknown>][] = [
  ['putAfter', (cache) => cache.putAfter('a', () => 'new')],
  ['evictAfter', (cache) => cache.evictAfter('a', () => {})],
  ['evict', (cache) => cache.evict('a')],
  ['clear', (cache) => cache.clear()],
];

describe.each(changes)('once %s has returned', (_, change) => {
  test('the cached value is gone', async () => {
    const cache = products();
    await cache.getOrLoad('a', () => 'old');
    await change(products());
    expect(await cache.getOrLoad('a', () => 'new')).toBe('new');
  });

  test('a load that it overtook is not stored', async () => {
    const cache = products();
    const load = stalled(() => 'old');
    const slow = cache.getOrLoad('a', load.run);
    await load.started;
    await change(products());
    load.finish();
    expect(await slow).toBe('old');
    expect(await cache.getOrLoad('a', () => 'new')).toBe('new');
  });

  test('a caller does not join that load, and its newer value stays', async () => {
    const cache = products();
    const load = stalled(() => 'old');
    const slow = cache.getOrLoad('a', load.run);
    await load.started;
    const earlier = cache.getOrLoad('a', () => 'new');
    await change(products());
    expect(await cache.getOrLoad('a', () => 'new')).toBe('new');
    load.finish();
    await Promise.all([slow, earlier]);
    expect(await cache.getOrLoad('a', mustNotLoad)).toBe('new');
  });
});

describe('a load in flight', () => {
  test('serves those who join it, however long it outlasts its lease', async () => {
    const load = stalled(() => 'value');
    const loader = redis.client({ lockWatchdogTimeout: 3000 }).getCache('products', HOUR);
    const first = loader.getOrLoad('a', load.run);
    await load.started;
    const joined = [loader, products()].map((cache) => cache.getOrLoad('a', mustNotLoad));
    await sleep(3500);
    load.finish();
    expect(await Promise.all([first, ...joined])).toEqual(['value', 'value', 'value']);
  });

  test('fails only its own caller when it throws, and one other takes over', async () => {
    const [here, there] = [products(), products()];
    const load = stalled(() => 'never');
    const first = here.getOrLoad('a', load.run);
    await load.started;
    const next = jest.fn(() => 'value');
    const joined = [here, here, there, there].map((cache) => cache.getOrLoad('a', next));
    const error = new Error('The database is down');
    load.fail(error);
    await expect(first).rejects.toBe(error);
    expect(await Promise.all(joined)).toEqual(Array(4).fill('value'));
    expect(next).toHaveBeenCalledTimes(1);
  });

  test('lets its waiters load together when its result is not to be cached', async () => {
    const cache = products();
    const load = stalled(() => undefined);
    const first = cache.getOrLoad('a', load.run);
    await load.started;
    const allLoading = deferred();
    let loading = 0;
    const joined = times(5, () =>
      cache.getOrLoad('a', () => {
        if (++loading === 5) allLoading.resolve();
        return allLoading.promise;
      }),
    );
    // Replies keep their order, so by this one the five are waiting.
    await cache.get('a');
    load.finish();
    await Promise.all([first, joined]);
    expect(loading).toBe(5);
  });

  test('is taken over after waitTime, and the key is cached again', async () => {
    const load = stalled(() => 'first');
    const first = products().getOrLoad('a', load.run);
    await load.started;
    const impatient = products({ waitTime: 50 });
    expect(await impatient.getOrLoad('a', () => 'second')).toBe('second');
    expect(await impatient.get('a')).toBe('second');
    load.finish();
    await first;
    expect(await impatient.get('a')).toBe('second');
  });

  test('may read and write its own key', async () => {
    const cache = products();
    expect(await cache.getOrLoad('a', () => cache.getOrLoad('a', () => 'inner'))).toBe('inner');
    await cache.getOrLoad('b', async () => (await cache.putAfter('b', () => 'written')) && 'loaded');
    expect(await cache.get('b')).toBe('written');
  });
});

describe.each(['putAfter', 'evictAfter'] as const)('%s', (method) => {
  test('hides the entry before the write runs, and returns its result', async () => {
    const [cache, other] = [products(), products()];
    await cache.getOrLoad('a', () => 'old');
    expect(await cache[method]('a', async () => (await other.get('a')) ?? 'hidden')).toBe('hidden');
    expect(await other.get('a')).toBe(method === 'putAfter' ? 'hidden' : undefined);
  });

  test('makes the writers of a key take turns', async () => {
    let row = 0;
    const increment = async () => {
      const read = row;
      await sleep(2);
      return (row = read + 1);
    };
    const caches = [products(), products(), products()];
    await Promise.all(caches.map((cache) => times(8, () => cache[method]('a', increment))));
    expect(row).toBe(24);
    expect(await caches[0]!.getOrLoad('a', () => row)).toBe(24);
  });

  test('refuses a writer whose turn does not come in time, and holds up no other key', async () => {
    const write = stalled(() => 'first');
    const first = products()[method]('a', write.run);
    await write.started;
    const other = products({ waitTime: 30 });
    await expect(other[method]('a', mustNotLoad)).rejects.toThrow(LockNotAcquiredError);
    expect(await other[method]('b', () => 'free')).toBe('free');
    write.finish();
    await first;
  });

  test('leaves the entry empty when the write throws', async () => {
    const cache = products();
    await cache.getOrLoad('a', () => 'old');
    const error = new Error('constraint violated');
    await expect(cache[method]('a', () => Promise.reject(error))).rejects.toBe(error);
    expect(await redis.admin.exists(cache.redisKey('a'))).toBe(0);
    await cache.getOrLoad('a', () => 'reloaded');
    expect(await cache.get('a')).toBe('reloaded');
  });

  test('lets the write read its own key, and caches nothing that it read', async () => {
    const cache = products();
    await cache.getOrLoad('a', () => 'cached');
    await cache[method]('a', async () => {
      expect(await cache.getOrLoad('a', () => 'uncommitted')).toBe('uncommitted');
      expect(await cache.get('a')).toBeUndefined();
      return 'new';
    });
    expect(await cache.getOrLoad('a', () => 'new')).toBe('new');
  });

  test('caches nothing from a nested write while the outer one runs', async () => {
    const cache = products();
    await cache[method]('a', async () => {
      await cache.putAfter('a', () => 'inner');
      expect(await cache.get('a')).toBeUndefined();
      return 'outer';
    });
    expect(await cache.getOrLoad('a', () => 'outer')).toBe('outer');
  });

  test('does not stall a reader, whose value is not cached', async () => {
    const reader = products();
    const write = stalled(() => 'new');
    const writing = products()[method]('a', write.run);
    await write.started;
    expect(await reader.getOrLoad('a', () => 'old')).toBe('old');
    expect(await reader.get('a')).toBeUndefined();
    write.finish();
    await writing;
    expect(await reader.getOrLoad('a', () => 'new')).toBe('new');
  });
});

test.each(changes.slice(2))('%s voids a putAfter that is under way', async (_, change) => {
  const cache = products();
  const write = stalled(() => 'old');
  const writing = cache.putAfter('a', write.run);
  await write.started;
  await change(products());
  write.finish();
  await writing;
  expect(await cache.get('a')).toBeUndefined();
});
