import { describe, expect, test } from '@jest/globals';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { CHANGES, ENDLESS, isNear, keepNear, nearOptions, TAGGED } from './near-support.js';
import { HOUR, mustNotLoad } from './support.js';

const redis = useRedis('standalone');
const plain = () => redis.client().getCache('rows', HOUR);

async function behindProxy(options: Parameters<typeof nearOptions>[0] | null = { lease: ENDLESS }) {
  const proxy = await redis.proxy();
  const client = redis.client({ url: proxy.url });
  return { proxy, client, cache: client.getCache('rows', options ? nearOptions(options) : HOUR) };
}

test('a hit sends nothing to Redis', async () => {
  const { proxy, cache } = await behindProxy();
  await keepNear(cache, 'key', 'kept', TAGGED);
  const sent = proxy.count();
  for (let count = 0; count < 100; count++)
    expect(await cache.getOrLoad('key', mustNotLoad, TAGGED)).toBe('kept');
  expect(proxy.count()).toBe(sent);
});

test('an idle client sends one renewal for all its caches and entries, and keeps them', async () => {
  const { proxy, client } = await behindProxy();
  const caches = ['a', 'b', 'c'].map((name) => client.getCache(name, nearOptions({ lease: '2s' })));
  for (const cache of caches) for (let key = 0; key < 10; key++) await keepNear(cache, `${key}`, key);
  proxy.requests.length = 0;
  await until(() => proxy.count('near.renew') >= 4);
  const sent = proxy.requests.filter(({ command }) => command !== 'ping' && command !== 'info');
  expect(new Set(sent.map(({ script, args }) => `${script} of ${args[1]}`))).toEqual(
    new Set(['near.renew of 3']),
  );
  for (const cache of caches) expect(await isNear(cache, '0')).toBe(true);
});

test('a put to a near cache adds one announcement', async () => {
  await keepNear(redis.client().getCache('rows', nearOptions({ lease: ENDLESS })), 'key', 'old');
  const { proxy, cache } = await behindProxy(null);
  await cache.putAfter('key', () => 'new');
  expect(proxy.count('near.announce')).toBe(1);
});

test('the writer of a cache that nobody keeps near asks beside its change, and announces nothing', async () => {
  const { proxy, cache } = await behindProxy(null);
  const held = proxy.holdReplies('cache.evict');
  const evictions = Promise.all(Array.from({ length: 100 }, (_, key) => cache.evict(key)));
  await until(() => proxy.count('near.roster') > 0);
  await held.deliver();
  await evictions;
  expect(proxy.count('near.roster')).toBeLessThan(10);
  expect(proxy.count(/near.announce|subscribe/)).toBe(0);
});

test('a writer whose change is slow finds a holder that joined meanwhile', async () => {
  const { proxy, cache: writer } = await behindProxy(null);
  await writer.evict('key');
  const held = proxy.holdRequests('cache.evict');
  const evicting = writer.evict('key');
  await held.caught;
  const cache = redis.client().getCache('rows', nearOptions({ lease: ENDLESS }));
  await keepNear(cache, 'key', 'old');
  await held.deliver();
  await evicting;
  expect(await cache.get('key')).toBeUndefined();
});

describe.each(CHANGES.filter(([name]) => /^(evict|evictTags|clear)$/.test(name)))('%s', (_, change) => {
  test('voids a read that is under way', async () => {
    const { proxy, cache } = await behindProxy();
    const writer = plain();
    await keepNear(cache, 'warm', 1);
    await writer.getOrLoad('key', () => 'old', TAGGED);
    proxy.requests.length = 0;
    const held = proxy.holdReplies('cache.read');
    const reading = cache.get('key', TAGGED);
    await held.withheld;
    await until(() => proxy.count('mget') > 0 && redis.admin.ping());
    const changing = change(writer);
    await until(() => proxy.count('near.confirm') > 0);
    await held.deliver();
    await changing;
    expect([await reading, await cache.get('key', TAGGED)]).toEqual(['old', undefined]);
  });
});
