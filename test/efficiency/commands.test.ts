import { describe, expect, test } from '@jest/globals';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

// These count what a client sends, which does not depend on the machine. Timings belong to the benchmark.

const env = useRedis('standalone');
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

async function observedClient() {
  const proxy = await env.proxy();
  const client = env.client({ url: proxy.url });
  await client.connect();
  const sentDuring = async (work) => {
    const before = proxy.requests.length;
    await work();
    return proxy.requests.slice(before).map(({ script, command }) => script ?? command);
  };
  return { proxy, client, sentDuring };
}

describe('without contention', () => {
  test.each([
    ['a lock', (client) => client.getLock('a'), ['lock.acquire', 'lock.release']],
    ['a fair lock', (client) => client.getFairLock('a'), ['lock.acquire', 'lock.release']],
    ['a read lock', (client) => client.getReadWriteLock('a').readLock(), ['read.acquire', 'read.release']],
    ['a fenced lock', (client) => client.getFencedLock('a'), ['lock.acquire', 'lock.fence', 'lock.release']],
  ])('%s sends only its own scripts', async (_, lockOf, scripts) => {
    const { client, sentDuring } = await observedClient();
    expect(await sentDuring(() => lockOf(client).withLock(() => {}))).toEqual(scripts);
  });

  test('a permit takes two round trips', async () => {
    const { client, sentDuring } = await observedClient();
    const semaphore = client.getPermitExpirableSemaphore('a', { permits: 2 });
    expect(await sentDuring(() => semaphore.withPermit(() => {}))).toEqual([
      'permits.acquire',
      'permits.release',
    ]);
  });

  test('re-entry sends nothing', async () => {
    const { client, sentDuring } = await observedClient();
    const lock = client.getLock('a');
    expect(await lock.withLock(() => sentDuring(() => lock.withLock(() => {})))).toEqual([]);
  });

  test('64 names taken in one tick share two commands, and so do their releases', async () => {
    const { client, sentDuring } = await observedClient();
    let holds;
    const taking = await sentDuring(async () => {
      holds = await Promise.all(times(64, (index) => client.getLock(`order:${index}`).lock()));
    });
    const releasing = await sentDuring(() => Promise.all(holds.map((hold) => hold.release())));
    expect([taking, releasing]).toEqual([times(2, () => 'lock.acquire'), times(2, () => 'lock.release')]);
  });

  test('64 limiter decisions share two commands', async () => {
    const { client, sentDuring } = await observedClient();
    const limiter = client.getRateLimiter('a', { rate: 100, per: '1m' });
    const sent = await sentDuring(() => Promise.all(times(64, () => limiter.tryAcquire())));
    expect(sent.filter((name) => name !== 'receipt.discard')).toEqual(times(2, () => 'limiter.acquire'));
  });

  test('a cache hit is one command', async () => {
    const { client, sentDuring } = await observedClient();
    const cache = client.getCache('products', { ttl: '1m' });
    await cache.getOrLoad(1, () => 'hat');
    expect(await sentDuring(() => cache.getOrLoad(1, () => 'other'))).toEqual(['mget']);
  });
});

describe('under load', () => {
  test('1,000 waiters on a held name send about one command a second', async () => {
    const hold = await env.client().getLock('a').lock();
    const { client, proxy, sentDuring } = await observedClient();
    const waiters = Promise.allSettled(times(1000, () => client.getLock('a').withLock(() => {})));
    // At most three attempts come before the polls: the first, one on subscribing, and one that blocks in Redis.
    await until(() => proxy.count('lock.acquire') >= 4);

    const startedAt = performance.now();
    const polls = proxy.count('lock.acquire') + 3;
    const sent = await sentDuring(() => until(() => proxy.count('lock.acquire') >= polls));
    const seconds = (performance.now() - startedAt) / 1000;
    expect(sent.filter((name) => !['lock.acquire', 'ping', 'info'].includes(name))).toEqual([]);
    expect(sent.length / seconds).toBeLessThanOrEqual(5);

    await hold.release();
    expect((await waiters).filter(({ status }) => status === 'rejected')).toHaveLength(0);
  });

  test('local waiters pass a lock on without asking Redis each time', async () => {
    const { client, proxy } = await observedClient();
    await Promise.all(times(2000, () => client.getLock('a').withLock(() => {})));
    expect(proxy.count('lock.release')).toBeLessThan(1000);
  });

  test.each([
    ['fair', (client) => client.getFairLock('a'), {}],
    ['fenced', (client) => client.getFencedLock('a'), {}],
    ['leaseTime', (client) => client.getLock('a'), { leaseTime: '1m' }],
  ])('%s holds each go through Redis', async (_, lockOf, options) => {
    const { client, proxy } = await observedClient();
    await Promise.all(times(50, () => lockOf(client).withLock(() => {}, options)));
    expect(proxy.count('lock.release')).toBe(50);
  });

  test('10,000 held locks renew in at most 100 commands a round, and none is lost', async () => {
    const proxy = await env.proxy();
    const worker = await env.spawn('efficiency/jobs.js', { url: proxy.url, lockWatchdogTimeout: '9s' });
    const released = worker.run('holdMany', 10_000);
    await worker.event('holding');

    const before = proxy.requests.length;
    const renewals = () => proxy.requests.slice(before).filter(({ script }) => script === 'lock.renew');
    const renewed = () => renewals().reduce((keys, { args }) => keys + Number(args[1]), 0);
    await until(() => renewed() >= 10_000);
    expect(renewals().length / (renewed() / 10_000)).toBeLessThanOrEqual(100);

    worker.signal('release');
    expect(await released).toBe(10_000);
  });
});
