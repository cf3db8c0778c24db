import { beforeEach, describe, expect, jest, test } from '@jest/globals';
import type { RedissonClient } from 'nestjs-redisson';
import type { FaultProxy, Match } from '../support/proxy.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { holdKinds, isFree, limiterKinds, PERMITS } from './primitives.js';

const env = useRedis('standalone');
let proxy: FaultProxy;
let client: RedissonClient;
let other: RedissonClient;
let name: string;

beforeEach(async () => {
  proxy = await env.proxy();
  client = env.client({ url: proxy.url });
  other = env.client();
  name = env.name();
});

/** Makes the call while the reply to the script is lost, and checks that the call did send that script. */
async function losing<T>(script: Match, call: () => Promise<T>): Promise<T> {
  let lost = false;
  void proxy.loseReply(script).then(() => (lost = true));
  const result = await call();
  await until(() => lost, { timeout: 5000, what: `a request for ${String(script)}` });
  return result;
}

describe.each(holdKinds)('a $kind', ({ family, open, rival }) => {
  test('whose grant is lost is held once, so that one release frees it', async () => {
    const hold = await losing(`${family}.acquire`, () => open(client, name).tryLock());
    expect(hold?.held).toBe(true);
    expect(await isFree(rival(other, name))).toBe(false);
    await hold!.release();
    expect(await isFree(rival(other, name))).toBe(true);
  });

  test('whose release is not acknowledged is released without an error', async () => {
    const hold = await open(client, name).lock();
    await losing(`${family}.release`, () => hold.release());
    expect(await isFree(rival(other, name))).toBe(true);
  });

  test('whose release is repeated leaves the next holder alone', async () => {
    const hold = await open(client, name).lock();
    const cut = proxy.loseReply(`${family}.release`);
    const reconnection = proxy.holdRequests('ping');
    const released = hold.release();
    await cut;
    const next = await rival(other, name).lock();
    await reconnection.deliver();
    await released;
    await expect(next.release()).resolves.toBeUndefined();
  });
});

test('a fencing token whose reply is lost still lies between those before and after it', async () => {
  const token = (from: RedissonClient) => from.getFencedLock(name).withLock((hold) => hold.fencingToken);
  const before = await token(other);
  const during = await losing('lock.fence', () => token(client));
  expect(during).toBeGreaterThan(before);
  expect(await token(other)).toBeGreaterThan(during);
});

test('a forced unlock that is repeated reports success and spares the next holder', async () => {
  await other.getLock(name).lock();
  await client.connect();
  const cut = proxy.loseReply('lock.force');
  const reconnection = proxy.holdRequests('ping');
  const forced = client.getLock(name).forceUnlock();
  await cut;
  const next = await other.getLock(name).lock();
  await reconnection.deliver();
  expect(await forced).toBe(true);
  await expect(next.release()).resolves.toBeUndefined();
});

test('a candidate whose grant is lost is elected once', async () => {
  const election = client.getLeaderElection(name);
  const onElected = jest.fn();
  await losing('lock.acquire', () => election.start(onElected));
  expect(election.isLeader).toBe(true);
  await losing('lock.release', () => election.stop());
  expect(onElected).toHaveBeenCalledTimes(1);
  expect(await other.getLock(name).isLocked()).toBe(false);
});

test('expirable permits whose grant is lost are taken once', async () => {
  const semaphore = client.getPermitExpirableSemaphore(name, { permits: PERMITS });
  await losing('permits.acquire', () => semaphore.acquire({ permits: 2 }));
  expect(await semaphore.availablePermits()).toBe(PERMITS - 2);
});

describe('a semaphore of 5', () => {
  test.each([
    { script: 'acquire', call: (semaphore) => semaphore.tryAcquire({ permits: 2 }), result: true, left: 3 },
    { script: 'acquire', call: (semaphore) => semaphore.tryAcquire({ permits: 5 }), result: true, left: 0 },
    { script: 'add', call: (semaphore) => semaphore.release(2), result: undefined, left: 7 },
    { script: 'add', call: (semaphore) => semaphore.addPermits(-1), result: undefined, left: 4 },
    { script: 'drain', call: (semaphore) => semaphore.drainPermits(), result: 5, left: 0 },
    { script: 'delete', call: (semaphore) => semaphore.delete(), result: true, left: 0 },
  ])('has $left left after a lost reply to $script', async ({ script, call, result, left }) => {
    const semaphore = client.getSemaphore(name);
    expect(await losing('semaphore.set', () => semaphore.trySetPermits(5))).toBe(true);
    expect(await losing(`semaphore.${script}`, () => call(semaphore))).toBe(result);
    expect(await semaphore.availablePermits()).toBe(left);
  });

  test('answers each caller of a repeated batch as it did the first time', async () => {
    const semaphore = client.getSemaphore(name);
    await semaphore.trySetPermits(5);
    const rush = () => Promise.all(Array.from({ length: 8 }, () => semaphore.tryAcquire()));
    expect((await losing('semaphore.acquire', rush)).filter(Boolean)).toHaveLength(5);
    expect(await semaphore.availablePermits()).toBe(0);
  });
});

test('a latch counts each call once', async () => {
  const latch = client.getCountDownLatch(name);
  expect(await losing('latch.set', () => latch.trySetCount(3))).toBe(true);
  await losing('latch.countDown', () => latch.countDown());
  expect(await latch.getCount()).toBe(2);
  expect(await losing('latch.delete', () => latch.delete())).toBe(true);
  expect(await latch.getCount()).toBe(0);
});

test.each(limiterKinds)('a $kind charges once', async ({ open }) => {
  const limiter = open(client, name);
  expect(await losing(/\.acquire$/, () => limiter.tryAcquire())).toBe(true);
  expect(await limiter.availablePermits()).toBe(PERMITS - 1);
});

describe('a cache', () => {
  const cacheOf = (owner: RedissonClient) => owner.getCache(name, { ttl: '1m' });

  test.each(['cache.fill', 'cache.store'])('loads once when the reply to %s is lost', async (script) => {
    const load = jest.fn(() => 'row');
    expect(await losing(script, () => cacheOf(client).getOrLoad('key', load))).toBe('row');
    expect(await cacheOf(other).getOrLoad('key', load)).toBe('row');
    expect(load).toHaveBeenCalledTimes(1);
  });

  test.each(['cache.stamp', 'cache.clearing'])(
    'stores a tagged entry when the reply to %s is lost',
    async (script) => {
      const read = (owner: RedissonClient, row: string) =>
        cacheOf(owner).getOrLoad('key', () => row, { tags: ['t'] });
      expect([await losing(script, () => read(client, 'old')), await read(other, 'loaded')]).toEqual([
        'old',
        'old',
      ]);
      await losing('cache.evict', () => cacheOf(client).evictTags('t'));
      expect(await read(other, 'new')).toBe('new');
    },
  );

  test.each(['lock.acquire', 'cache.mark', 'cache.put', 'lock.release'])(
    'writes once and keeps no old value when the reply to %s is lost',
    async (script) => {
      await cacheOf(other).putAfter('key', () => 'old');
      const write = jest.fn(() => 'new');
      expect(await losing(script, () => cacheOf(client).putAfter('key', write))).toBe('new');
      expect(write).toHaveBeenCalledTimes(1);
      expect(await cacheOf(other).getOrLoad('key', () => 'new')).toBe('new');
    },
  );

  test.each([
    ['evict', () => cacheOf(client).evict('key')],
    ['clear', () => cacheOf(client).clear()],
  ])('is empty after %s, whose reply is lost', async (_, empty) => {
    await cacheOf(other).putAfter('key', () => 'old');
    await losing('cache.evict', empty);
    expect(await cacheOf(other).get('key')).toBeUndefined();
  });
});
