import { describe, expect, test } from '@jest/globals';
import { InvalidArgumentError } from 'nestjs-redisson';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { HOUR, mustNotLoad } from './support.js';

const redis = useRedis();
const products = (options = {}) => redis.client().getCache('products', { ...HOUR, ...options });
const range = (length: number) => Array.from({ length }, (_, index) => index);

test.each([[0], [false], [''], [null], ['!ERR'], ['\0fill x'], ['é😀\ud800'], [{ a: [1, null] }]])(
  '%j is a value, stored as JSON',
  async (value) => {
    const cache = products();
    expect(await cache.getOrLoad('loaded', () => value)).toEqual(value);
    await cache.putAfter('put', () => value);
    for (const key of ['loaded', 'put']) {
      expect(await cache.getOrLoad(key, mustNotLoad)).toEqual(value);
      expect(await cache.get(key)).toEqual(value);
      expect(await redis.admin.get(cache.redisKey(key))).toBe(JSON.stringify(value));
    }
  },
);

test('a hit and a miss have the same shape, and share no object', async () => {
  const cache = products();
  const row = { at: new Date(0), missing: undefined };
  const miss = await cache.getOrLoad('a', () => row);
  expect(miss).toStrictEqual(row);
  expect(miss).not.toBe(row);
  const [one, two] = await Promise.all([cache.get('a'), cache.get('a')]);
  expect(one).toEqual(miss);
  expect(one).not.toBe(two);
});

describe('lifetimes', () => {
  test('lie between 90 and 100% of ttl, and differ', async () => {
    const cache = products({ ttl: '100h' });
    await Promise.all(range(40).map((key) => cache[key % 2 ? 'getOrLoad' : 'putAfter'](key, () => key)));
    const hours = await Promise.all(
      range(40).map(async (key) => (await redis.admin.ttl(cache.redisKey(key))) / 3600),
    );
    expect(Math.min(...hours)).toBeGreaterThan(89.9);
    expect(Math.max(...hours)).toBeLessThanOrEqual(100);
    expect(Math.max(...hours) - Math.min(...hours)).toBeGreaterThan(3);
  });

  test('end, and leave no key behind', async () => {
    const cache = products({ ttl: 50 });
    await cache.getOrLoad('a', () => 'old');
    await cache.putAfter('b', () => 'old');
    await until(async () => (await redis.keys()).length === 0);
    expect(await cache.getOrLoad('a', () => 'new')).toBe('new');
  });

  test.each([[null], [undefined]])('of %s follow notFoundTtl', async (nothing) => {
    const cache = products({ notFoundTtl: '1m' });
    await cache.getOrLoad('a', () => nothing);
    expect(await cache.getOrLoad('a', mustNotLoad)).toBe(nothing);
    expect(await redis.admin.ttl(cache.redisKey('a'))).toBeLessThanOrEqual(60);

    const never = products({ notFoundTtl: 0 });
    await never.getOrLoad('b', () => nothing);
    expect(await never.getOrLoad('b', () => 'found')).toBe('found');
  });

  test('are none for undefined by default', async () => {
    const cache = products();
    await cache.getOrLoad('a', () => 'old');
    await cache.putAfter('a', () => undefined);
    expect(await cache.getOrLoad('a', () => undefined)).toBeUndefined();
    expect(await cache.getOrLoad('a', () => 'found')).toBe('found');
  });
});

describe('a codec', () => {
  test('decides the stored text and the shape of hits and misses', async () => {
    const cache = products({ codec: { encode: String, decode: BigInt } });
    expect(await cache.getOrLoad('a', () => 2n ** 70n)).toBe(2n ** 70n);
    expect(await cache.get('a')).toBe(2n ** 70n);
    expect(await redis.admin.get(cache.redisKey('a'))).toBe('1180591620717411303424');
  });

  test('may store empty text, but nothing that looks like a marker', async () => {
    const cache = products({ codec: { encode: String, decode: String } });
    await cache.putAfter('a', () => '');
    expect(await cache.getOrLoad('a', mustNotLoad)).toBe('');
    await expect(cache.putAfter('a', () => '\0fill x')).rejects.toThrow(InvalidArgumentError);
  });
});

test('a codec that throws is a clear error, and leaves the entry empty', async () => {
  const cache = products({ codec: { encode: JSON.stringify, decode: JSON.parse } });
  await cache.getOrLoad('sku-1', () => 'old');
  for (const method of ['putAfter', 'getOrLoad'] as const) {
    const error = await cache[method]('sku-1', () => 1n).catch((reason) => reason);
    expect(error).toBeInstanceOf(InvalidArgumentError);
    expect(error.detail).toMatch(/sku-1.*cannot be stored.*BigInt/);
    expect(await redis.admin.exists(cache.redisKey('sku-1'))).toBe(0);
  }
});

test.each<[string, (key: string) => Promise<unknown>]>([
  ['broken JSON', (key) => redis.admin.set(key, '{"a":')],
  ['empty', (key) => redis.admin.set(key, '')],
  ['not UTF-8', (key) => redis.admin.set(key, Buffer.from([0xff, 0xfe]))],
  ['a marker that never expires', (key) => redis.admin.set(key, '\0fill x')],
  ['of another type', (key) => redis.admin.hset(key, 'a', '1')],
])('an entry that is %s is a miss, and is replaced', async (_, spoil) => {
  const cache = products();
  await spoil(cache.redisKey('a'));
  expect(await cache.get('a')).toBeUndefined();
  expect(await cache.getOrLoad('a', () => 'loaded')).toBe('loaded');
  expect(await cache.get('a')).toBe('loaded');
});

describe('clear()', () => {
  test('removes every entry of a cache larger than a page of the scan', async () => {
    const cache = products();
    await Promise.all(range(1200).map((key) => cache.getOrLoad(key, () => key)));
    await cache.clear();
    expect(await redis.keys()).toEqual([]);
  });

  test('takes names and prefixes literally', async () => {
    const names = ['a', 'ab', '*', 'a*', 'a?', '[a]', 'a\\', 'a:b', 'a%3Ab', '{a}', 'a}'];
    const caches = ['', 'p*:', 'p?:', 'p[x]:', 'p\\:', 'px:'].flatMap((keyPrefix) => {
      const client = redis.client({ keyPrefix });
      return (keyPrefix === '' ? names : ['a']).map((name) => client.getCache(name, HOUR));
    });
    const keys = ['c', 'b:c', '*', '}{'];
    const each = (act: (cache: (typeof caches)[0], key: string, value: string) => Promise<unknown>) =>
      Promise.all(caches.map((cache, at) => Promise.all(keys.map((key) => act(cache, key, `${at} ${key}`)))));

    for (const cleared of caches) {
      await each((cache, key, value) => cache.getOrLoad(key, () => value));
      await cleared.clear();
      await each(async (cache, key, value) =>
        expect(await cache.get(key)).toBe(cache === cleared ? undefined : value),
      );
    }
  });
});

test('bad input is refused with its name', async () => {
  const client = redis.client();
  const make = (options) => () => client.getCache('products', options);
  expect(() => client.getCache('', HOUR)).toThrow(/cache name/);
  expect(make(undefined)).toThrow(InvalidArgumentError);
  expect(make({})).toThrow(/ttl/);
  expect(make({ ttl: 0 })).toThrow(/ttl/);
  expect(make({ ...HOUR, notFoundTtl: -1 })).toThrow(/notFoundTtl/);
  expect(make({ ...HOUR, codec: { encode: String } })).toThrow(/codec\.decode/);
  expect(make({ ...HOUR, tll: 1 })).toThrow(/tll/);

  const cache = products();
  for (const key of [undefined, null, {}, NaN] as never[]) {
    await expect(cache.get(key)).rejects.toThrow(/cache key/);
    await expect(cache.getOrLoad(key, mustNotLoad)).rejects.toThrow(/cache key/);
    await expect(cache.putAfter(key, mustNotLoad)).rejects.toThrow(/cache key/);
    await expect(cache.evict(key)).rejects.toThrow(/cache key/);
  }
  await expect(cache.getOrLoad('a', 'value' as never)).rejects.toThrow(InvalidArgumentError);
  await expect(cache.evictAfter('a', 'value' as never)).rejects.toThrow(InvalidArgumentError);
});
