import { describe, expect, jest, test } from '@jest/globals';
import { RedisUnavailableError } from 'nestjs-redisson';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { HOUR, mustNotLoad, stalled } from './support.js';

const redis = useRedis('standalone');
const direct = () => redis.client().getCache('products', HOUR);

async function proxied(options = {}) {
  const proxy = await redis.proxy();
  const client = redis.client({ url: proxy.url, ...options });
  await client.connect();
  return { proxy, cache: client.getCache('products', HOUR) };
}

test('a hit is one read and nothing else', async () => {
  await direct().getOrLoad('a', () => 'value');
  const { proxy, cache } = await proxied();
  await cache.get('opens the connection');
  const before = proxy.requests.length;
  expect(await cache.getOrLoad('a', mustNotLoad)).toBe('value');
  expect(proxy.requests.slice(before).map(({ command }) => command)).toEqual(['mget']);
});

test('clear() never runs KEYS, in a script or outside', async () => {
  const cache = direct();
  await cache.getOrLoad('a', () => 'value');
  await redis.admin.config('RESETSTAT');
  await cache.clear();
  const commands = await redis.admin.info('commandstats');
  expect(commands).toContain('cmdstat_scan');
  expect(commands).not.toContain('cmdstat_keys');
});

describe('with Redis out of reach', () => {
  test.each(['refuse', 'silence'] as const)('reads load and writes do not run (%s)', async (fault) => {
    await direct().getOrLoad('a', () => 'cached');
    const { proxy, cache } = await proxied({ commandTimeout: 1500 });
    proxy[fault]();
    const write = jest.fn();
    await Promise.all([
      expect(cache.getOrLoad('a', () => new Date(0))).resolves.toEqual(new Date(0)),
      expect(cache.get('a')).resolves.toBeUndefined(),
      expect(cache.putAfter('a', write)).rejects.toThrow(RedisUnavailableError),
      expect(cache.evictAfter('a', write)).rejects.toThrow(RedisUnavailableError),
      expect(cache.evict('a')).rejects.toThrow(RedisUnavailableError),
      expect(cache.clear()).rejects.toThrow(RedisUnavailableError),
    ]);
    expect(write).not.toHaveBeenCalled();
    proxy.heal();
    await until(async () => (await cache.get('a')) === 'cached');
  });

  test('a load under way still returns its value', async () => {
    const { proxy, cache } = await proxied({ commandTimeout: 1500 });
    expect(await cache.getOrLoad('a', () => (proxy.refuse(), 'value'))).toBe('value');
  });

  test('a write under way says that it has run, and leaves nothing stale', async () => {
    await direct().getOrLoad('a', () => 'old');
    const { proxy, cache } = await proxied({ commandTimeout: 1500 });
    await expect(cache.putAfter('a', () => (proxy.refuse(), 'new'))).rejects.toThrow(/write has run/);
    expect(await direct().get('a')).toBeUndefined();
  });
});

test('a write does not run if its mark fails', async () => {
  const { proxy, cache } = await proxied();
  void proxy.failNext('cache.mark');
  await expect(cache.evictAfter('a', mustNotLoad)).rejects.toThrow(RedisUnavailableError);
  expect(await direct().putAfter('a', () => 'next')).toBe('next');
});

test.each(['cache.fill', 'cache.store', 'cache.mark', 'cache.put', 'cache.evict'])(
  'a lost reply to %s fails no call, and repeats no load or write',
  async (script) => {
    const { proxy, cache } = await proxied();
    const lost = proxy.loseReply(script);
    let calls = 0;
    expect(await cache.getOrLoad('a', () => ++calls)).toBe(1);
    expect(await cache.putAfter('a', () => ++calls)).toBe(2);
    expect(await cache.getOrLoad('a', () => 2)).toBe(2);
    await cache.evict('a');
    await lost;
    expect(await cache.get('a')).toBeUndefined();
  },
);

describe('a script that runs late', () => {
  test.each([
    ['cache.store', 'getOrLoad'],
    ['cache.put', 'putAfter'],
  ] as const)('does not bring an old value back (%s)', async (script, method) => {
    const { proxy, cache } = await proxied({ commandTimeout: 1500, lockWatchdogTimeout: 3000 });
    const held = proxy.holdRequests(script, { once: true });
    await cache[method]('a', () => 'old').catch(() => {});
    await held.caught;
    const other = direct();
    await other.putAfter('a', () => 'new');
    await held.deliver();
    expect(await other.getOrLoad('a', () => 'new')).toBe('new');
  });

  test.each([
    ['cache.fill', 'getOrLoad'],
    ['cache.mark', 'putAfter'],
  ] as const)('does not restore a right to store that was voided (%s)', async (script, method) => {
    const { proxy, cache } = await proxied();
    const lost = proxy.loseReply(script);
    const work = stalled(() => 'old');
    const slow = cache[method]('a', work.run);
    const { args } = await lost;
    await work.started;
    await direct().evict('a');
    // The first use of a script on a connection carries its source, so this is that very copy again.
    await redis.admin.call('EVAL', ...args);
    work.finish();
    await slow;
    expect(await cache.get('a')).toBeUndefined();
  });
});
