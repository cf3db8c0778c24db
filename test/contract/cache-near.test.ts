import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import {
  type Cache,
  ClientClosedError,
  detached,
  InvalidArgumentError,
  type NearOptions,
  unitOfWork,
} from 'nestjs-redisson';
import { CHANGES, ENDLESS, isNear, keepNear, nearOptions, TAGGED } from '../cache/near-support.js';
import { HOUR, mustNotLoad, stalled } from '../cache/support.js';
import { useRedis } from '../locks/use-redis.js';
import { until } from '../support/until.js';
import { useBackends } from './backends.js';

const redis = useRedis();
const holder = (near: Partial<NearOptions> = {}) =>
  redis.client().getCache('rows', nearOptions({ lease: ENDLESS, ...near }));
const plain = () => redis.client().getCache('rows', HOUR);
const read = (cache: Cache, row: string) => cache.getOrLoad('key', () => row, TAGGED);

describe.each(useBackends(redis))('the option on $backend', (on) => {
  test('is accepted, and the cache works as without it', async () => {
    const cache = on.client().getCache('rows', nearOptions({ lease: ' 2S ', maxEntries: '5' as never }));
    expect([await read(cache, 'old'), await read(cache, 'loaded')]).toEqual(['old', 'old']);
    await cache.evictTags('tag');
    expect(await read(cache, 'new')).toBe('new');
  });

  test.each([
    [true, /near must be an object/],
    [{}, /near.maxEntries must be a whole number/],
    [{ maxEntries: 0 }, /near.maxEntries/],
    [{ maxEntries: 1, maxBytes: -1 }, /near.maxBytes/],
    [{ maxEntries: 1, lease: 5 }, /near.lease must be at least 100 ms/],
    [{ maxEntries: 1, lease: '100d' }, /near.lease must be .* at most 5 minutes/],
    [{ maxEntries: 1, maxAge: 'soon' }, /near.maxAge/],
    [{ maxEntries: 1, ttl: 1 }, /near has no option "ttl"/],
  ])('refuses %j', (near, message) => {
    const open = () => on.client().getCache('rows', { ...HOUR, near: near as never });
    expect(open).toThrow(InvalidArgumentError);
    expect(open).toThrow(message);
  });
});

describe.each(CHANGES)('once %s has returned', (_, change) => {
  test('no holder has the old value, whoever wrote', async () => {
    const holders = [holder(), holder({ lease: '4m' })];
    const outsider = plain();
    const inUnit = () => unitOfWork(() => change(outsider));
    for (const write of [() => change(outsider), () => change(holders[0]!), inUnit]) {
      await outsider.evict('key');
      for (const cache of holders) await keepNear(cache, 'key', 'old', TAGGED);
      await write();
      expect(await Promise.all(holders.map((cache) => read(cache, 'new')))).toEqual(['new', 'new']);
    }
  });
});

describe.each<[string, (cache: Cache, write: () => Promise<string>) => Promise<unknown>]>([
  ['putAfter', (cache, write) => cache.putAfter('key', write)],
  ['evictAfter', (cache, write) => cache.evictAfter('key', write)],
  ['evictTagsAfter', (cache, write) => cache.evictTagsAfter('tag', write)],
  ['clearAfter', (cache, write) => cache.clearAfter(write)],
  ['a unit of work', (cache, write) => unitOfWork(() => cache.evict('key').then(write))],
])('%s', (_, around) => {
  test('ends the copies before it writes, so a crash after the commit leaves none', async () => {
    const cache = holder();
    await keepNear(cache, 'key', 'old', TAGGED);
    const write = stalled(() => 'new');
    const writing = around(plain(), write.run);
    await write.started;
    expect(await cache.get('key')).toBeUndefined();
    expect([await read(cache, 'old'), await cache.get('key')]).toEqual(['old', undefined]);
    write.finish();
    await writing;
  });
});

test('a write that lost its lock ends the copies made meanwhile', async () => {
  const cache = holder();
  const write = stalled(() => 'new');
  const writing = plain().putAfter('key', write.run);
  await write.started;
  await redis.admin.del((await redis.keys('*cache-writers:*'))[0]!);
  await keepNear(cache, 'key', 'old');
  write.finish();
  await writing.catch(() => {});
  expect(await cache.get('key')).toBeUndefined();
});

test('holders that join during a stream of writes never read an older value', async () => {
  for (const name of ['a', 'b', 'c']) {
    const writer = redis.client().getCache<number>(name, HOUR);
    const reader = redis.client().getCache<number>(name, nearOptions({ lease: ENDLESS }));
    let copies = 0;
    for (let version = 0; copies < 10; version++) {
      await writer.evict('key');
      expect(await reader.getOrLoad('key', () => version)).toBe(version);
      await reader.get('key');
      if (await isNear(reader, 'key')) copies++;
    }
  }
});

test("a read sees its own client's eviction, even one that is not awaited", async () => {
  const cache = holder();
  await keepNear(cache, 'key', 'old');
  const results = await Promise.all([cache.get('key'), cache.evict('key'), cache.get('key')]);
  expect(results).toEqual(['old', undefined, undefined]);
});

test('a change leaves the other copies alone', async () => {
  const cache = holder();
  await keepNear(cache, 'other', 1, { tags: ['another'] });
  await keepNear(cache, 'tag', 1);
  const writer = plain();
  await Promise.all([writer.evictTags('tag'), writer.putAfter('key', () => 2)]);
  expect([await isNear(cache, 'other'), await isNear(cache, 'tag')]).toEqual([true, true]);
});

test('more changes than one announcement holds all arrive', async () => {
  const cache = holder();
  const tags = Array.from({ length: 1000 }, (_, index) => `${index}`);
  for (const tag of ['0', '550', '999']) await keepNear(cache, tag, 'old', { tags: [tag] });
  await plain().evictTags(tags);
  for (const key of ['0', '550', '999']) expect(await cache.get(key)).toBeUndefined();
});

test('a copy follows the tags of its entry, whichever the reader names', async () => {
  const cache = holder();
  await plain().getOrLoad('key', () => 'old', { tags: ['tag', 'second'] });
  await keepNear(cache, 'key', 'unused');
  expect(await isNear(cache, 'key', TAGGED)).toBe(true);
  expect(await cache.get('key', { tags: ['third'] })).toBeUndefined();
  await plain().evictTags('second');
  expect(await cache.get('key')).toBeUndefined();
});

test('a unit of work gets copies, except of what it has written', async () => {
  const cache = holder();
  await keepNear(cache, 'other', 1);
  await unitOfWork(async () => {
    await cache.evictTags('tag');
    // Only a lost lock lets anyone store the entry now.
    for (const key of await redis.keys('*cache-tag-writers:*')) await redis.admin.del(key);
    await detached(() => keepNear(cache, 'key', 'old', TAGGED));
    expect([await cache.get('key'), await isNear(cache, 'other')]).toEqual([undefined, true]);
  });
  expect(await cache.get('key')).toBeUndefined();
});

test('each caller gets a value of its own', async () => {
  const cache = holder();
  await keepNear(cache, 'key', { list: [1] });
  ((await cache.get('key')) as { list: number[] }).list.push(2);
  expect(await cache.getOrLoad('key', mustNotLoad)).toEqual({ list: [1] });
});

test('names that are special elsewhere are kept and dropped like any other', async () => {
  const [name, key] = ['r{o}w*s: %', 'a "b"\n\0{é}'];
  const cache = redis.client({ keyPrefix: 'p[1]:' }).getCache(name, nearOptions({ lease: ENDLESS }));
  await keepNear(cache, key, null);
  await redis.client({ keyPrefix: 'p[1]:' }).getCache(name, HOUR).evict(key);
  expect(await cache.get(key)).toBeUndefined();
});

test('a copy ends with its entry, however late it was made', async () => {
  const cache = holder();
  await keepNear(cache, 'warm', 1);
  await redis.admin.set(cache.redisKey('key'), '1', 'PX', 3000);
  await keepNear(cache, 'key', 2);
  await until(async () => !(await redis.admin.exists(cache.redisKey('key'))));
  expect(await cache.get('key')).toBeUndefined();
});

test('a copy is read again after maxAge', async () => {
  const cache = holder({ maxAge: 300 });
  await keepNear(cache, 'key', 'old');
  await redis.admin.del(cache.redisKey('key'));
  await sleep(301);
  expect(await cache.get('key')).toBeUndefined();
});

test('a text that cannot be decoded is not kept', async () => {
  const cache = holder();
  await keepNear(cache, 'warm', 1);
  await redis.admin.set(cache.redisKey('key'), '{broken');
  await keepNear(cache, 'key', 'loaded');
  expect(await cache.get('key')).toBe('loaded');
});

test.each([{ maxEntries: 2 }, { maxBytes: 2500 }])('%j drops the least recently read', async (limit) => {
  const cache = holder(limit);
  for (const key of ['a', 'b', 'a', 'c']) await keepNear(cache, key, 'é'.repeat(500));
  expect([await isNear(cache, 'a'), await isNear(cache, 'c'), await isNear(cache, 'b')]).toEqual([
    true,
    true,
    false,
  ]);
});

test('a value larger than maxBytes comes from Redis, and pushes nothing out', async () => {
  const cache = holder({ maxBytes: 500 });
  await keepNear(cache, 'small', 1);
  await cache.getOrLoad('large', () => 'x'.repeat(500));
  await cache.get('large');
  expect([await isNear(cache, 'large'), await isNear(cache, 'small')]).toEqual([false, true]);
});

test('calls of getCache with the same name and options share their copies', async () => {
  const client = redis.client();
  await keepNear(client.getCache('rows', nearOptions({ lease: ENDLESS })), 'key', 1);
  expect(await isNear(client.getCache('rows', nearOptions({ lease: ENDLESS })), 'key')).toBe(true);
});

test('an unbroken loop of hits holds up no writer', async () => {
  const cache = holder();
  await keepNear(cache, 'key', 'old');
  const writing = plain().putAfter('key', () => 'new');
  const giveUpAt = performance.now() + 20_000;
  let value: unknown = 'old';
  while (value === 'old' && performance.now() < giveUpAt) value = await cache.get('key');
  expect(value).not.toBe('old');
  await writing;
});

test('a client that closes serves nothing more, and holds up no writer', async () => {
  const writer = plain();
  for (const closesFirst of [true, false]) {
    const client = redis.client();
    const cache = client.getCache('rows', nearOptions({ lease: ENDLESS }));
    await keepNear(cache, 'key', 'old');
    const closing = client.close();
    if (closesFirst) await closing;
    await Promise.all([writer.evict('key'), closing]);
    await expect(cache.get('key')).rejects.toThrow(ClientClosedError);
  }
});

test.each(['an eviction of the registry', 'a flush'])(
  'after %s a new writer still reaches the holders',
  async (loss) => {
    const cache = holder();
    await keepNear(cache, 'key', 'old');
    if (loss === 'a flush') for (const { admin } of await redis.topology.masters()) await admin.flushall();
    else await redis.admin.del((await redis.keys('*cache-near:*'))[0]!);
    await plain().evict('key');
    expect(await cache.get('key')).toBeUndefined();
    await keepNear(cache, 'key', 'new');
  },
);

test('the registry expires, and a cache that nobody keeps near has none', async () => {
  await plain().putAfter('key', () => 1);
  expect(await redis.keys('*near*')).toEqual([]);
  await keepNear(holder(), 'key', 1);
  expect(await redis.admin.pttl((await redis.keys('*near*'))[0]!)).toBeGreaterThan(0);
});
