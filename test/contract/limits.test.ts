import { describe, expect, it } from '@jest/globals';
import { InvalidArgumentError, LimitExceededError } from 'nestjs-redisson';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { useBackends } from './backends.js';

const redis = useRedis();
const HOUR = 3_600_000;
const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, n) => make(n));

/** Each lets `permits` through at once, and the next about an hour after the first. */
const ALGORITHMS = {
  'a sliding window': (permits: number) => ({ rate: permits, per: HOUR }),
  GCRA: (permits: number) => ({ rate: 1, per: HOUR, burst: permits }),
};

describe.each(useBackends(redis))('in $backend', (on) => {
  describe.each(Object.entries(ALGORITHMS))('with %s', (_, rule) => {
    it('consume() tells what is left and when to retry, and charges no refusal', async () => {
      const limiter = on.client().getRateLimiter(redis.name(), rule(5));
      expect(await limiter.consume({ permits: 3 })).toEqual({ allowed: true, remaining: 2, retryAfter: 0 });
      const refusal = await limiter.consume({ permits: 3 });
      expect(refusal).toMatchObject({ allowed: false, remaining: 2 });
      expect(refusal.retryAfter).toBeGreaterThan(HOUR - 60_000);
      expect(refusal.retryAfter).toBeLessThanOrEqual(HOUR + 1);
      expect(await limiter.consume({ permits: 0 })).toEqual({ allowed: true, remaining: 2, retryAfter: 0 });
      expect(await limiter.consume()).toEqual({ allowed: true, remaining: 1, retryAfter: 0 });
    });

    it('consume() gives each caller of a rush a remainder of its own', async () => {
      const name = redis.name();
      const limiters = times(2, () => on.client().getRateLimiter(name, rule(20)));
      const answers = await Promise.all(times(100, (n) => limiters[n % 2]!.consume()));
      const remainders = answers.filter(({ allowed }) => allowed).map(({ remaining }) => remaining);
      expect(remainders.sort((a, b) => a - b)).toEqual(times(20, (n) => n));
    });

    it('reset() forgets one name, and wakes the callers who wait in its client', async () => {
      const client = on.client();
      const [limiter, other] = times(2, () => client.getRateLimiter(redis.name(), rule(2)));
      await Promise.all([limiter!.acquire({ permits: 2 }), other!.acquire({ permits: 2 })]);
      const waiting = limiter!.acquire();
      await limiter!.availablePermits();
      await limiter!.reset();
      await waiting;
      expect([await limiter!.availablePermits(), await other!.availablePermits()]).toEqual([1, 0]);
    });

    // On a cluster, only the tagged names are sure to share a slot.
    describe.each(['', '{tag}'])('a multi-limiter of names that start with "%s"', (tag) => {
      const limit = (permits: number) => ({ name: tag + redis.name(), ...rule(permits) });
      const free = ({ name, ...rate }: ReturnType<typeof limit>) =>
        on.client().getRateLimiter(name, rate).availablePermits();

      it.each([0, 1, 2])('charges none when limit %i refuses', async (tight) => {
        const limits = times(3, (n) => limit(n === tight ? 2 : 10));
        const limiter = on.client().getMultiLimiter(...limits);
        expect(await limiter.consume()).toEqual({ allowed: true, remaining: 1, retryAfter: 0 });
        expect(await limiter.consume({ permits: 2 })).toMatchObject({ allowed: false, remaining: 1 });
        await limiter.acquire();
        const error = await limiter.acquire({ waitTime: '1m' }).catch((cause) => cause);
        expect(error).toBeInstanceOf(LimitExceededError);
        expect(error.retryAfter).toBeGreaterThan(HOUR - 60_000);
        expect(await Promise.all(limits.map(free))).toEqual(times(3, (n) => (n === tight ? 0 : 8)));
      });

      it('charges only the admitted callers of a rush', async () => {
        const limits = [limit(500), { ...limit(7), rate: 7, burst: undefined }];
        const limiters = times(3, () => on.client().getMultiLimiter(...limits));
        const answers = await Promise.all(times(90, (n) => limiters[n % 3]!.tryAcquire()));
        expect(answers.filter(Boolean)).toHaveLength(7);
        expect(await Promise.all(limits.map(free))).toEqual([493, 0]);
      });

      it('takes each limit its own cost, and resets them all', async () => {
        const [calls, words, unused] = [limit(10), limit(100), limit(1)];
        const limiter = on.client().getMultiLimiter(calls, { ...words, cost: 30 }, { ...unused, cost: 0 });
        expect(await limiter.availablePermits()).toBe(3);
        expect(await limiter.consume({ permits: 2 })).toMatchObject({ allowed: true, remaining: 1 });
        expect(await Promise.all([calls, words, unused].map(free))).toEqual([8, 40, 1]);
        await limiter.reset();
        expect(await Promise.all([calls, words].map(free))).toEqual([10, 100]);
      });
    });
  });

  it('a multi-limiter charges nothing while it waits, and everything when its time comes', async () => {
    const client = on.client();
    const [daily, brief] = [redis.name(), redis.name()];
    const limiter = client.getMultiLimiter(
      { name: daily, rate: 9, per: '1d' },
      { name: brief, rate: 1, per: 150 },
    );
    const startedAt = Date.now();
    await Promise.all(times(3, () => limiter.acquire()));
    expect(Date.now() - startedAt).toBeGreaterThanOrEqual(295);
    await until(
      async () => (await client.getRateLimiter(daily, { rate: 9, per: '1d' }).availablePermits()) === 6,
    );
  });

  it('a count that is named twice is charged once, by the stricter rule', async () => {
    const name = redis.name();
    const limiter = on.client().getMultiLimiter({ name, rate: 9, per: HOUR }, { name, rate: 3, per: HOUR });
    expect((await Promise.all(times(9, () => limiter.tryAcquire()))).filter(Boolean)).toHaveLength(3);
  });

  it('refuses what can never work, and names the cause', async () => {
    const client = on.client();
    const limit = { name: 'api', rate: 5, per: '1s' };
    expect(() => client.getMultiLimiter()).toThrow(/number of limits must be from 1 to 16/);
    expect(() => client.getMultiLimiter(...times(17, () => limit))).toThrow(/but is 17/);
    expect(() => client.getMultiLimiter({ ...limit, name: '' })).toThrow(/limiter name/);
    expect(() => client.getMultiLimiter({ ...limit, cost: 6 })).toThrow(
      expect.objectContaining({ detail: expect.stringContaining('"api" grants at most 5') }),
    );
    expect(() => client.getMultiLimiter([limit] as never)).toThrow(/Each limit must be an object/);
    const limiter = client.getMultiLimiter(limit);
    await expect(limiter.consume({ permits: 6 })).rejects.toBeInstanceOf(InvalidArgumentError);
    await expect(limiter.consume({ waitTime: 5 } as never)).rejects.toThrow(/no option "waitTime"/);
  });
});
