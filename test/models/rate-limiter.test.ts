/* oxlint-disable jest/no-conditional-expect -- each random operation has its own expectation */
import { expect, test } from '@jest/globals';
import type { LimitExceededError, RateLimiter } from 'nestjs-redisson';
import { useRedis } from '../support/use-redis.js';
import { checkSequences, HOUR, stepOf } from './check.js';

// The models count whole hours. Time passes by moving the times stored in Redis into the past.
const redis = useRedis();
const PER = 12;
const step = stepOf(['take', 'take', 'take', 'pass'], 1, 4);

/** 0 for a grant. */
function hoursToWait(limiter: RateLimiter, permits: number): Promise<number> {
  return limiter.acquire({ permits, waitTime: 0 }).then(
    () => 0,
    (error: LimitExceededError) => Math.ceil(error.retryAfter! / HOUR),
  );
}

test('the sliding window is a list of the times of grants, under a rate that each client brings', async () => {
  const clients = [redis.client(), redis.client()];
  const rates = [5, 9];

  await checkSequences(step, async (steps) => {
    const name = redis.name();
    const key = `nestjs-redisson:window:${PER * HOUR}:{${name}}`;
    const grants: number[] = [];
    let now = 0;

    for (const { operation, client, n } of steps) {
      const rate = rates[client]!;
      const limiter = clients[client]!.getRateLimiter(name, { rate, per: PER * HOUR });
      const freeAt = (time: number) => rate - grants.filter((grant) => grant > time - PER).length;
      if (operation === 'take') {
        let wait = 0;
        while (freeAt(now + wait) < n) wait++;
        expect(await hoursToWait(limiter, n)).toBe(wait);
        if (wait === 0) grants.push(...Array<number>(n).fill(now));
      } else {
        now += 2 * n;
        const entries = await redis.admin.zrangebyscore(key, '-inf', '+inf');
        await Promise.all(entries.map((entry) => redis.admin.zincrby(key, -2 * n * HOUR * 1000, entry)));
      }
      expect(await limiter.availablePermits()).toBe(Math.max(0, freeAt(now)));
    }
  });
});

test('GCRA is a bucket that refills evenly up to the burst', async () => {
  const clients = [redis.client(), redis.client()];
  const [rate, burst] = [4, 6];
  const hoursEach = PER / rate;

  await checkSequences(step, async (steps) => {
    const name = redis.name();
    const key = `nestjs-redisson:gcra:${PER * HOUR}:{${name}}`;
    let savedHours = burst * hoursEach;

    for (const { operation, client, n } of steps) {
      const limiter = clients[client]!.getRateLimiter(name, { rate, per: PER * HOUR, burst });
      if (operation === 'take') {
        const wait = Math.max(0, n * hoursEach - savedHours);
        expect(await hoursToWait(limiter, n)).toBe(wait);
        if (wait === 0) savedHours -= n * hoursEach;
      } else {
        savedHours = Math.min(burst * hoursEach, savedHours + n * n);
        const earlier = (time: string) => String(Number(time) - n * n * HOUR * 1000);
        const state = await redis.admin.get(key);
        if (state !== null) await redis.admin.set(key, state.replace(/^\d+/, earlier), 'KEEPTTL');
      }
      expect(await limiter.availablePermits()).toBe(Math.floor(savedHours / hoursEach));
    }
  });
});
