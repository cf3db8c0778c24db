import { beforeEach, describe, expect, test } from '@jest/globals';
import { type RedissonClient, RedisUnavailableError } from 'nestjs-redisson';
import { RedissonThrottlerStorage } from 'nestjs-redisson/throttler';
import type { Part } from '../../lib/primitives/rate-limiter/multi-limiter.js';
import type { FaultProxy } from '../support/proxy.js';
import { useRedis } from '../support/use-redis.js';

const env = useRedis('standalone');
const HOUR = 3_600_000;
let proxy: FaultProxy;
let client: RedissonClient;
let other: RedissonClient;

beforeEach(async () => {
  proxy = await env.proxy();
  client = env.client({ url: proxy.url });
  other = env.client();
  await client.connect();
});

/** Loses the script's reply, and runs `meanwhile` between its first run and its repeat. */
async function repeating<T>(script: string, call: () => Promise<T>, meanwhile: () => Promise<unknown>) {
  const cut = proxy.loseReply(script);
  const reconnection = proxy.holdRequests('ping');
  const outcome = call();
  await cut;
  await meanwhile();
  await reconnection.deliver();
  return outcome;
}

describe.each([undefined, 5])('with burst %s', (burst) => {
  const rate = { rate: 5, per: HOUR, burst };
  const limiterOf = (owner: RedissonClient, name = 'a') => owner.getRateLimiter(name, rate);
  const part: Part = { name: 'a', rate, cost: 2, waitTime: 0 };

  test('a multi-limiter whose reply is lost charges each limit once', async () => {
    const limiter = client.getMultiLimiter({ name: 'a', ...rate }, { name: 'b', ...rate, cost: 2 });
    const answer = await repeating(
      'limiters.acquire',
      () => limiter.consume(),
      () => limiterOf(other).acquire(),
    );
    expect(answer).toEqual({ allowed: true, remaining: 1, retryAfter: 0 });
    expect([
      await limiterOf(other).availablePermits(),
      await limiterOf(other, 'b').availablePermits(),
    ]).toEqual([3, 3]);
  });

  test('a reset that is repeated spares what was taken since', async () => {
    await limiterOf(other).acquire({ permits: 5 });
    await repeating(
      'limiter.reset',
      () => limiterOf(client).reset(),
      () => limiterOf(other).acquire(),
    );
    expect(await limiterOf(other).availablePermits()).toBe(4);
  });

  test('a refund that is repeated gives back once, and leaves the grants around it', async () => {
    await limiterOf(other).acquire();
    const refund = await client.chargeLimits([part], {});
    await limiterOf(other).acquire();
    await repeating('limiter.refund', refund, () => limiterOf(other).acquire());
    expect(await limiterOf(other).consume({ permits: 3 })).toMatchObject({ allowed: false, remaining: 2 });
    expect(await limiterOf(other).consume({ permits: 2 })).toMatchObject({ allowed: true, remaining: 0 });
  });

  test('a refund of the only grant leaves no key without an expiry', async () => {
    await (
      await client.chargeLimits([part], {})
    )();
    expect(await limiterOf(other).availablePermits()).toBe(5);
    for (const key of await env.keys()) expect(await env.admin.pttl(key)).not.toBe(-1);
  });
});

test('a throttled request that is repeated counts once, and passes although a block has begun since', async () => {
  const hit = (owner: RedissonClient) =>
    new RedissonThrottlerStorage(owner).increment('key', HOUR, 2, HOUR, 'a');
  const answer = await repeating(
    'throttle.hit',
    () => hit(client),
    async () => {
      expect(await hit(other)).toMatchObject({ totalHits: 2, isBlocked: false });
      expect(await hit(other)).toMatchObject({ totalHits: 3, isBlocked: true });
    },
  );
  expect(answer.isBlocked).toBe(false);
  expect(await hit(other)).toMatchObject({ totalHits: 3, isBlocked: true });
});

test('an outage is never taken for an answer', async () => {
  const hasty = env.client({ url: proxy.url, commandTimeout: 300 });
  const limiter = hasty.getMultiLimiter({ name: 'a', rate: 1, per: HOUR }, { name: 'b', rate: 1, per: HOUR });
  proxy.refuse();
  const calls = [
    limiter.consume(),
    limiter.reset(),
    new RedissonThrottlerStorage(hasty).increment('k', 1, 1, 1, 'a'),
  ];
  for (const outcome of await Promise.allSettled(calls))
    expect(outcome).toMatchObject({ reason: expect.any(RedisUnavailableError) });
});
