import { beforeEach, describe, expect, jest, test } from '@jest/globals';
import type { RedissonClient } from 'nestjs-redisson';
import type { FaultProxy } from '../support/proxy.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { failureOf, holdKinds, isFree, limiterKinds, PERMITS, untilFree } from './primitives.js';

const COMMAND_TIMEOUT = 700;
const unavailable = { code: 'REDIS_UNAVAILABLE' };

const env = useRedis('standalone');
let proxy: FaultProxy;
let client: RedissonClient;
let impatient: RedissonClient;
let other: RedissonClient;
let name: string;

beforeEach(async () => {
  proxy = await env.proxy();
  client = env.client({ url: proxy.url });
  impatient = env.client({ url: proxy.url, commandTimeout: COMMAND_TIMEOUT });
  other = env.client();
  name = env.name();
  await Promise.all([client.connect(), until(() => impatient.connect().then(() => true))]);
});

/** Holds the script's first copy back and cuts the client off it, so that the resend gets there first. */
async function overtaken<T>(script: string | RegExp, call: () => Promise<T>) {
  const firstCopy = proxy.holdRequests(script, { once: true });
  const outcome = call();
  await firstCopy.caught;
  proxy.cutClients();
  return { result: await outcome, firstCopy };
}

/** Resolves once the client has sent the script and heard its answer. */
async function answered(script: string | RegExp, sender: RedissonClient) {
  await until(() => proxy.count(script) > 0, { what: String(script) });
  await sender.ping();
}

describe.each(holdKinds)('a request for a $kind', ({ family, open, rival }) => {
  const acquire = `${family}.acquire`;

  test('that times out and arrives after its undoing takes nothing', async () => {
    const request = proxy.holdRequests(acquire);
    const body = jest.fn();
    await expect(open(impatient, name).withLock(body)).rejects.toMatchObject(unavailable);
    await answered(`${family}.release`, impatient);
    await request.deliver();
    await untilFree(rival(other, name));
    expect(body).not.toHaveBeenCalled();
    expect(proxy.count(`${family}.renew`)).toBe(0);
  });

  test('that is granted but times out is undone', async () => {
    proxy.holdReplies(acquire);
    await expect(open(impatient, name).lock()).rejects.toMatchObject(unavailable);
    await untilFree(rival(other, name));
    expect(proxy.count(`${family}.renew`)).toBe(0);
  });

  test('that is aborted rejects at once, and is undone when it runs', async () => {
    const request = proxy.holdRequests(acquire);
    const abort = new AbortController();
    const failure = failureOf(open(client, name).lock({ signal: abort.signal }));
    await request.caught;
    abort.abort(new Error('no longer needed'));
    expect(await failure).toBe(abort.signal.reason);
    await request.deliver();
    await answered(`${family}.release`, client);
    await untilFree(rival(other, name));
    expect(proxy.count(`${family}.renew`)).toBe(0);
  });

  test('whose first copy arrives after the release takes nothing', async () => {
    const { result: hold, firstCopy } = await overtaken(acquire, () => open(client, name).lock());
    await hold.release();
    await answered(/\.revoke$/, client);
    await firstCopy.deliver();
    expect(await isFree(rival(other, name))).toBe(true);
  });

  test('whose grant arrives after its lease does not start the body on it', async () => {
    const grant = proxy.holdReplies(acquire, { once: true });
    const body = jest.fn();
    const hasty = env.client({ url: proxy.url, lockWatchdogTimeout: 300 });
    await hasty.connect();
    const failure = failureOf(open(hasty, name).withLock(body, { waitTime: 0 }));
    await grant.withheld;
    const next = await rival(other, name).lock();
    await grant.deliver();
    expect(await failure).toMatchObject({ code: expect.stringMatching(/LOCK_NOT_ACQUIRED|LIMIT_EXCEEDED/) });
    expect(body).not.toHaveBeenCalled();
    await expect(next.release()).resolves.toBeUndefined();
  });

  test('fails, and names the lease, when every grant is slower than the lease', async () => {
    proxy.delayReplies(150);
    const body = jest.fn();
    await expect(open(client, name).withLock(body, { leaseTime: 100 })).rejects.toThrow(/lease/);
    expect(body).not.toHaveBeenCalled();
  });

  test('to renew that arrives after the release creates nothing', async () => {
    const holder = env.client({ url: proxy.url, lockWatchdogTimeout: 3000 });
    const renewal = proxy.holdRequests(`${family}.renew`, { once: true });
    const hold = await open(holder, name).lock();
    await renewal.caught;
    proxy.cutClients();
    await holder.ping();
    await hold.release();
    await renewal.deliver();
    expect(await isFree(rival(other, name))).toBe(true);
  });
});

describe('a request for a semaphore permit', () => {
  const available = () => other.getSemaphore(name).availablePermits();
  beforeEach(() => other.getSemaphore(name).trySetPermits(PERMITS));

  test.each(['holdRequests', 'holdReplies'] as const)('that times out costs nothing (%s)', async (fault) => {
    const late = proxy[fault]('semaphore.acquire');
    await expect(impatient.getSemaphore(name).acquire()).rejects.toMatchObject(unavailable);
    await answered('receipt.revoke', impatient);
    await late.deliver();
    await impatient.close();
    expect(await available()).toBe(PERMITS);
  });

  test('that is aborted gives the permit back when it runs', async () => {
    const request = proxy.holdRequests('semaphore.acquire');
    const abort = new AbortController();
    const failure = failureOf(client.getSemaphore(name).acquire({ signal: abort.signal }));
    await request.caught;
    abort.abort();
    expect(await failure).toBe(abort.signal.reason);
    await request.deliver();
    await answered('semaphore.add', client);
    expect(await available()).toBe(PERMITS);
  });

  test('that is aborted gives the permit back once, though the first try at that is lost', async () => {
    const request = proxy.holdRequests('semaphore.acquire');
    const giving = proxy.holdRequests('semaphore.add');
    const abort = new AbortController();
    const failure = failureOf(impatient.getSemaphore(name).acquire({ signal: abort.signal }));
    await request.caught;
    abort.abort();
    await failure;
    await request.deliver();
    await giving.caught;
    await answered('receipt.revoke', impatient);
    await giving.deliver();
    await until(async () => (await available()) === PERMITS);
    await impatient.close();
    expect(await available()).toBe(PERMITS);
  });

  test.each([
    { script: 'semaphore.acquire', call: () => client.getSemaphore(name).acquire(), left: PERMITS - 1 },
    { script: 'semaphore.add', call: () => client.getSemaphore(name).release(), left: PERMITS + 1 },
  ])('counts once when the first copy of $script arrives last', async ({ script, call, left }) => {
    const { firstCopy } = await overtaken(script, call);
    await client.ping();
    await firstCopy.deliver();
    expect(await available()).toBe(left);
  });
});

describe.each(limiterKinds)('a request to a $kind', ({ open }) => {
  test('that times out and arrives late is not charged', async () => {
    const request = proxy.holdRequests(/\.acquire$/);
    await expect(open(impatient, name).acquire()).rejects.toMatchObject(unavailable);
    await answered('receipt.revoke', impatient);
    await request.deliver();
    expect(await open(other, name).availablePermits()).toBe(PERMITS);
  });

  test('is charged once when its first copy arrives last', async () => {
    const { firstCopy } = await overtaken(/\.acquire$/, () => open(client, name).acquire());
    await firstCopy.deliver();
    expect(await open(other, name).availablePermits()).toBe(PERMITS - 1);
  });
});

test('a count-down whose first copy arrives last counts once', async () => {
  const latch = client.getCountDownLatch(name);
  await latch.trySetCount(2);
  const { firstCopy } = await overtaken('latch.countDown', () => latch.countDown());
  await firstCopy.deliver();
  expect(await latch.getCount()).toBe(1);
});

describe('a cache', () => {
  const cacheOf = (owner: RedissonClient) => owner.getCache(name, { ttl: '1m' });

  test.each([
    { script: 'cache.fill', call: () => cacheOf(client).getOrLoad('key', () => 'old') },
    { script: 'cache.store', call: () => cacheOf(client).getOrLoad('key', () => 'old') },
    { script: 'cache.mark', call: () => cacheOf(client).putAfter('key', () => 'old') },
    { script: 'cache.put', call: () => cacheOf(client).putAfter('key', () => 'old') },
  ])('is not set back by a copy of $script that arrives after a newer write', async ({ script, call }) => {
    const { firstCopy } = await overtaken(script, call);
    await cacheOf(other).evictAfter('key', () => {});
    await firstCopy.deliver();
    expect(await cacheOf(other).get('key')).toBeUndefined();
  });

  test('does not write to the database when the mark times out', async () => {
    proxy.holdRequests('cache.mark');
    const write = jest.fn();
    await expect(cacheOf(impatient).putAfter('key', write)).rejects.toMatchObject(unavailable);
    expect(write).not.toHaveBeenCalled();
  });

  test('keeps no old value when the write has run and its end times out', async () => {
    await cacheOf(other).putAfter('key', () => 'old');
    proxy.holdRequests('cache.put');
    const cache = cacheOf(env.client({ url: proxy.url, commandTimeout: 2000 }));
    await expect(cache.putAfter('key', () => 'new')).rejects.toThrow(/write has run/);
    expect(await cacheOf(other).getOrLoad('key', () => 'new')).toBe('new');
  });
});
