import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { afterEach, beforeEach, describe, expect, jest, test } from '@jest/globals';
import { NotFoundException } from '@nestjs/common';
import {
  type Cache,
  type CacheOptions,
  currentHold,
  InvalidArgumentError,
  unitOfWork,
} from 'nestjs-redisson';
import { mustNotLoad, stalled } from '../cache/support.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { useBackends } from './backends.js';

const redis = useRedis();
const DOWN = new Error('The database is down');
const down = (): never => {
  throw DOWN;
};

const seen = { stale: [] as object[], refresh: [] as object[] };
const listener = (event, channel) => void seen[channel.split('cache-')[1]].push(event);
beforeEach(() => {
  for (const name in seen) subscribe(`nestjs-redisson:cache-${name}`, listener);
});
afterEach(() => {
  for (const name in seen) unsubscribe(`nestjs-redisson:cache-${name}`, listener);
  [seen.stale, seen.refresh] = [[], []];
});

const SHAPES = [
  { shape: 'plain', near: undefined, tags: [] },
  { shape: 'near and tagged', near: { maxEntries: 10 }, tags: ['t'] },
];

describe.each(useBackends(redis).flatMap((on) => SHAPES.map((each) => ({ ...on, ...each }))))(
  '$shape on $backend',
  ({ near, tags, ...on }) => {
    const open = (options: CacheOptions<string>, client = on.client()) =>
      client.getCache<string>('products', { ...options, near });
    const read = (cache: Cache<string>, load: () => string | Promise<string>, key = 'a') =>
      cache.getOrLoad(key, load, { tags });
    const expired = (cache: Cache<string>, key = 'a') =>
      until(async () => (await cache.get(key)) === undefined);

    const CHANGES: [string, (cache: Cache<string>) => Promise<unknown>][] = [
      ['evict', (cache) => cache.evict('a')],
      ['evictAfter', (cache) => cache.evictAfter('a', () => {})],
      ['clear', (cache) => cache.clear()],
      ['a put in a unit', (cache) => unitOfWork(() => cache.putAfter('a', () => 'new'))],
    ];
    if (tags.length > 0) CHANGES.push(['evictTags', (cache) => cache.evictTags(tags)]);

    describe('a ttl function', () => {
      test('decides by the result of a load or a put', async () => {
        const cache = open({ ttl: (value) => ({ draft: 0, brief: 100, lasting: ' 2H ' })[value]! });
        for (const value of ['draft', 'brief', 'lasting']) {
          await read(cache, () => value, value);
          await cache.putAfter(`put ${value}`, () => value, { tags });
        }
        await expired(cache, 'put brief');
        await expired(cache, 'brief');
        const keys = ['draft', 'put draft', 'lasting', 'put lasting'];
        expect(await Promise.all(keys.map((key) => cache.get(key)))).toEqual([
          undefined,
          undefined,
          'lasting',
          'lasting',
        ]);
      });

      test.each([
        down,
        () => -1,
        () => NaN,
        () => 'soon',
        () => undefined,
        () => Infinity,
        () => Promise.reject(DOWN),
      ])('that fails gets a clear error, and leaves the entry empty: %#', async (ttl) => {
        const [cache, good] = [open({ ttl: ttl as never, staleIfError: '1h' }), open({ ttl: '1h' })];
        await expect(read(cache, () => 'a')).rejects.toThrow(/`ttl` function/);
        await read(good, () => 'old');
        await expect(cache.putAfter('a', () => 'a')).rejects.toThrow(InvalidArgumentError);
        expect(await good.get('a')).toBeUndefined();
      });
    });

    test('another version is a miss, and an eviction reaches every version', async () => {
      const client = on.client();
      const [none, one, two] = [undefined, 1, ' 2'].map((version) => open({ ttl: '1h', version }, client));
      for (const [value, cache] of Object.entries({ none, one, two })) {
        expect([await read(cache!, () => value), await read(cache!, mustNotLoad)]).toEqual([value, value]);
      }
      expect(await open({ ttl: '1h', version: 2 }).get('a')).toBe('two');
      await one!.putAfter('a', () => 'put', { tags });
      expect([await none!.get('a'), await one!.get('a'), await two!.get('a')]).toEqual([
        undefined,
        'put',
        undefined,
      ]);
      await none!.evict('a');
      expect(await one!.get('a')).toBeUndefined();
    });

    describe('staleIfError', () => {
      const OPTIONS = {
        ttl: (value: string) => (value === 'old' ? 30 : value === 'draft' ? 0 : '1h'),
        staleIfError: '1h',
      };
      async function withExpiredEntry(options = {}) {
        const cache = open({ ...OPTIONS, ...options });
        await read(cache, () => 'old');
        await expired(cache);
        return cache;
      }

      test('serves an expired value while the loader fails, on any client, and no longer', async () => {
        const cache = await withExpiredEntry();
        const readers = [cache, cache, cache, open(OPTIONS)];
        expect(await Promise.all(readers.map((each) => read(each, down)))).toEqual(Array(4).fill('old'));
        expect(seen.stale).toEqual(Array(4).fill({ cache: 'products', key: 'a', error: DOWN }));
        // Once for each client.
        expect(on.logs).toEqual(
          Array(2).fill(expect.stringMatching(/serves expired entries.*The database is down/)),
        );
        expect(await unitOfWork(() => read(cache, down))).toBe('old');
        expect(await cache.getOrLoadMany(['a'], down, { tags })).toEqual(['old']);
        await expect(cache.getOrLoadMany(['a', 'b'], down, { tags })).rejects.toBe(DOWN);
        expect(await open({ ttl: '1h' }).get('a')).toBeUndefined();
        expect([await read(cache, () => 'new'), await read(cache, mustNotLoad)]).toEqual(['new', 'new']);
      });

      test('shares the load that replaces an expired value', async () => {
        const load = jest.fn(() => 'new');
        const readers = [await withExpiredEntry(), open(OPTIONS), open(OPTIONS)];
        expect(await Promise.all(readers.map((each) => read(each, load)))).toEqual(Array(3).fill('new'));
        expect(load).toHaveBeenCalledTimes(1);
      });

      test('ends', async () => {
        const cache = await withExpiredEntry({ staleIfError: 100 });
        await until(async () => (await read(cache, down).catch(() => 'failed')) === 'failed');
        await expect(read(cache, down)).rejects.toBe(DOWN);
      });

      test('passes on an error with a 4xx status', async () => {
        const cache = await withExpiredEntry();
        for (const error of [new NotFoundException(), { statusCode: 410 }, { response: { status: 403 } }])
          await expect(read(cache, () => Promise.reject(error))).rejects.toBe(error);
        expect(await read(cache, () => Promise.reject({ status: 503 }))).toBe('old');
      });

      test('drops the old value once a load has answered with one that is not cached', async () => {
        const cache = await withExpiredEntry();
        await read(cache, () => 'draft');
        await expect(read(cache, down)).rejects.toBe(DOWN);
      });

      test.each(CHANGES)('never serves what %s has ended, even during the load', async (_, change) => {
        const cache = await withExpiredEntry();
        const load = stalled(() => 'never');
        const during = read(cache, load.run);
        await load.started;
        await change(open({ ttl: '1h' }));
        load.fail(DOWN);
        await expect(during).rejects.toBe(DOWN);
        await expect(read(cache, down)).rejects.toBe(DOWN);
      });

      test('serves nothing that its own unit has written', async () => {
        const cache = await withExpiredEntry();
        await unitOfWork(async () => {
          await cache.evict('a');
          await expect(read(cache, down)).rejects.toBe(DOWN);
        });
      });
    });

    describe('refreshAhead', () => {
      /** An entry that a reader with `DUE` finds due, and whose successor it does not. */
      const DUE = { ttl: '10h', refreshAhead: 3_000_000 };
      async function withDueEntry(client = on.client()) {
        const writer = open({ ttl: '1h', refreshAhead: 1 }, client);
        await read(writer, () => 'old');
        if (on.backend === 'Redis') {
          await redis.admin.pexpire(writer.redisKey('a'), 60_000);
        } else {
          const later = Date.now() + 1_000_000;
          jest.spyOn(Date, 'now').mockReturnValue(later);
        }
        return open(DUE, client);
      }
      afterEach(() => void jest.restoreAllMocks());

      test('serves hits while one load runs, on one client', async () => {
        const caches = [await withDueEntry(), open(DUE), open(DUE)];
        const load = stalled(jest.fn(() => 'new'));
        const run = jest.fn(load.run);
        for (let round = 0; round < 5; round++)
          expect(await Promise.all(caches.map((cache) => read(cache, run)))).toEqual(Array(3).fill('old'));
        await load.started;
        load.finish();
        await until(() => seen.refresh.length > 0);
        expect(await Promise.all(caches.map((cache) => read(cache, run)))).toEqual(Array(3).fill('new'));
        expect([run.mock.calls.length, seen.refresh]).toEqual([1, [{ cache: 'products', key: 'a' }]]);
      });

      test('comes in time for a key that is read all along', async () => {
        const cache = open({ ttl: 3000, refreshAhead: 2200 });
        await read(cache, () => 'old');
        await until(async () => (await read(cache, () => 'new')) === 'new');
        expect(await until(() => seen.refresh[0])).toEqual({
          cache: 'products',
          key: 'a',
        });
      });

      test('keeps the entry when the load fails, logs that, and pauses', async () => {
        const cache = await withDueEntry();
        const load = jest.fn(down);
        await read(cache, load);
        await until(() => on.logs.length > 0);
        for (let round = 0; round < 5; round++) expect(await read(cache, load)).toBe('old');
        expect([load.mock.calls.length, seen.refresh]).toEqual([
          1,
          [{ cache: 'products', key: 'a', error: DOWN }],
        ]);
        expect(on.logs.splice(0)).toEqual([expect.stringMatching(/refresh.*The database is down/)]);
      });

      test.each(CHANGES)('stores nothing that %s has overtaken', async (_, change) => {
        const cache = await withDueEntry();
        const load = stalled(() => 'overtaken');
        await read(cache, load.run);
        await load.started;
        await change(open({ ttl: '1h' }));
        load.finish();
        await until(() => seen.refresh.length > 0);
        expect(await cache.get('a')).toBeUndefined();
      });

      test("runs outside its caller's holds, after its unit, and with the rest of its context", async () => {
        const client = on.client();
        const cache = await withDueEntry(client);
        const tenant = new AsyncLocalStorage<string>();
        let isOpen = true;
        const load = () => JSON.stringify([isOpen, currentHold()?.name, tenant.getStore()]);
        await client.getLock('order').withLock(async () => {
          await unitOfWork(async () => {
            await tenant.run('acme', () => read(cache, load));
            await cache.getOrLoad('other', () => 'a few round trips');
            isOpen = false;
          });
          await until(() => seen.refresh.length > 0);
        });
        expect(await cache.get('a')).toBe('[false,null,"acme"]');
      });

      test('does not hold up a shutdown, or store after it', async () => {
        const client = on.client({ shutdownTimeout: '10m' });
        const load = stalled(() => 'late');
        await read(await withDueEntry(client), load.run);
        await load.started;
        await client.close();
        load.finish();
        await until(() => seen.refresh.length > 0);
        expect([await open(DUE).get('a'), on.logs]).toEqual(['old', []]);
      });

      test('refreshes the keys of a batch with one call', async () => {
        const cache = await withDueEntry();
        const load = jest.fn((keys: string[]) => new Map(keys.map((key) => [key, 'new'])));
        expect(await cache.getOrLoadMany(['a', 'b'], load, { tags })).toEqual(['old', 'new']);
        await until(() => seen.refresh.length > 0);
        expect([load.mock.calls, await cache.get('a')]).toEqual([[[['b']], [['a']]], 'new']);
      });
    });
  },
);

test.each([
  [{ version: '' }, /version must be/],
  [{ version: {} }, /version must be/],
  [{ staleIfError: true }, /staleIfError must be a duration/],
  [{ staleIfError: Infinity }, /staleIfError must be from/],
  [{ refreshAhead: '1h' }, /refreshAhead must be shorter than ttl/],
])('refuses %j', (options, message) => {
  expect(() => redis.client().getCache('products', { ttl: '1h', ...(options as object) })).toThrow(message);
});

test("keeps an entry's tags for as long as a ttl function and staleIfError keep it", async () => {
  const cache = redis.client().getCache('products', { ttl: () => '10d', staleIfError: '10d' });
  await cache.getOrLoad('a', () => 1, { tags: ['t'] });
  const life = await redis.admin.pttl(cache.redisKey('a'));
  expect(life).toBeGreaterThan(18 * 86_400_000);
  await until(async () => (await redis.admin.pttl('nestjs-redisson:cache-tag:{products:t}')) > life);
});
