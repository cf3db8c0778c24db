import { expect, test } from '@jest/globals';
import { ClientClosedError, LockNotAcquiredError } from 'nestjs-redisson';
import { until } from '../support/until.js';
import { blocked, failureOf, range } from './helpers.js';
import { useRedis } from './use-redis.js';

const redis = useRedis();

/** A client whose first call for `a` has reached Redis, and has no answer yet. */
async function withAttemptUnderWay<T>(body: () => T) {
  const proxy = await redis.proxy();
  const client = redis.client({ url: proxy.url });
  const reply = proxy.holdReplies('lock.acquire', { once: true });
  const first = client.getLock('a').withLock(body);
  first.catch(() => {});
  await reply.caught;
  return { proxy, client, reply, first };
}

test('calls made during the first attempt queue behind it, and send nothing', async () => {
  const order: unknown[] = [];
  const { proxy, client, reply, first } = await withAttemptUnderWay(() => order.push('first'));
  const later = range(3).map((index) => client.getLock('a').withLock(() => order.push(index)));
  await until(() => redis.admin.exists('a'));
  expect(proxy.count('lock.acquire')).toBe(1);
  await reply.deliver();
  await Promise.all([first, ...later]);
  expect(order).toEqual(['first', 0, 1, 2]);
  expect(await redis.keys()).toEqual([]);
});

test('a shutdown ends the first attempt before its answer, and gives back its grant', async () => {
  let hasRun = false;
  const { client, reply, first } = await withAttemptUnderWay(() => (hasRun = true));
  await until(() => redis.admin.exists('a'));
  const closed = client.close();
  await expect(first).rejects.toThrow(ClientClosedError);
  await reply.deliver();
  await closed;
  expect(hasRun).toBe(false);
  expect(await redis.keys()).toEqual([]);
});

test('a refused first attempt takes its own ticket out when it gives up', async () => {
  await redis.client().getLock('a').lock();
  const lock = redis.client().getLock('a');
  expect(await failureOf(() => lock.lock({ waitTime: 20 }))).toBeInstanceOf(LockNotAcquiredError);
  await until(async () => (await redis.keys()).join() === 'a');
});

test('first attempts count towards maxWaiters only while they last', async () => {
  const client = redis.client({ maxWaiters: 1 });
  await Promise.all(range(3).map((index) => client.getLock(`free ${index}`).withLock(() => {})));
  const hold = await redis.client().getLock('a').lock();
  const waiter = await blocked('a', () => client.getLock('a').withLock(() => 'in'));
  await expect(client.getLock('a').lock()).rejects.toMatchObject({ code: 'LIMIT_EXCEEDED' });
  await hold.release();
  expect(await waiter.result).toBe('in');
});
