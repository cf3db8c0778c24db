import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import { InvalidArgumentError, LimitExceededError, type RateLimiterOptions } from 'nestjs-redisson';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { repeat, watchWaits } from './waiting.js';

const redis = useRedis('standalone');
const stillWaiting = watchWaits(redis);
const MINUTE = 60_000;
const limiter = (rule: RateLimiterOptions, options = {}) => redis.client(options).getRateLimiter('api', rule);

async function retryAfter(call: Promise<void>): Promise<number> {
  const error = await call.catch((reason: unknown) => reason);
  expect(error).toBeInstanceOf(LimitExceededError);
  return (error as LimitExceededError).retryAfter!;
}

const minutesToRetry = async (call: Promise<void>) => Math.round((await retryAfter(call)) / MINUTE);
const stateKeys = async () => (await redis.keys()).filter((key) => !key.includes('receipt'));

describe.each([
  { kind: 'window', rule: (rate: number, per: string) => ({ rate, per }) },
  { kind: 'gcra', rule: (rate: number, per: string) => ({ rate, per, burst: rate }) },
])('$kind', ({ rule }) => {
  test('needs no set-up, and takes several permits or none', async () => {
    const api = limiter(rule(5, '10h'));
    expect(await api.availablePermits()).toBe(5);
    expect(await api.tryAcquire({ permits: 0 })).toBe(true);
    expect(await stateKeys()).toEqual([]);
    await api.acquire({ permits: 3 });
    expect(await api.tryAcquire({ permits: 3 })).toBe(false);
    expect(await api.availablePermits()).toBe(2);
    expect(await api.tryAcquire({ permits: 2, waitTime: 0 })).toBe(true);
    expect(await api.tryAcquire()).toBe(false);
  });

  test('waiters go in order, whatever their size', async () => {
    const api = limiter(rule(4, '60ms'));
    const order: number[] = [];
    await Promise.all(repeat(12, (i) => api.acquire({ permits: (i % 3) + 1 }).then(() => order.push(i))));
    expect(order).toEqual(repeat(12, (index) => index));
  });

  test('a waiter sleeps until its time without asking again', async () => {
    const proxy = await redis.proxy();
    const api = limiter(rule(1, '2200ms'), { url: proxy.url });
    const start = performance.now();
    await api.acquire();
    await api.acquire();
    expect(performance.now() - start).toBeGreaterThanOrEqual(2199);
    expect(proxy.count('limiter.acquire')).toBeLessThanOrEqual(3);
    expect(proxy.count('subscribe')).toBe(0);
  });

  test('a hopeless wait fails at once, counting those ahead of it', async () => {
    const api = limiter(rule(1, '1h'));
    await api.acquire();
    expect(await minutesToRetry(api.acquire({ waitTime: 0 }))).toBe(60);
    expect(await minutesToRetry(api.acquire({ waitTime: '50m' }))).toBe(60);
    expect(await api.tryAcquire({ waitTime: '50m' })).toBe(false);

    const waits = repeat(2, () => api.acquire({ waitTime: '150m' }));
    expect(await minutesToRetry(api.acquire({ waitTime: '150m' }))).toBe(180);
    expect(await minutesToRetry(api.acquire({ waitTime: '150m' }))).toBe(180);
    expect(await stillWaiting(...waits)).toBe(true);
  });

  test('of a crowd, exactly those who can be served in time stay', async () => {
    const api = limiter(rule(1, '1h'));
    const outcomes = { granted: 0, refused: 0 };
    for (let call = 0; call < 400; call++) {
      api.acquire({ waitTime: '149.5h' }).then(
        () => outcomes.granted++,
        () => outcomes.refused++,
      );
    }
    await until(() => outcomes.refused >= 250);
    await api.availablePermits();
    expect(outcomes).toEqual({ granted: 1, refused: 250 });
  });

  test('a call made after retryAfter succeeds', async () => {
    const api = limiter(rule(1, '300ms'));
    const refusal = await until(() => api.acquire({ waitTime: 0 }).catch((error: unknown) => error));
    await sleep((refusal as LimitExceededError).retryAfter! + 2);
    expect(await api.tryAcquire()).toBe(true);
  });

  test('an aborted waiter is not charged and makes way', async () => {
    const api = limiter(rule(3, '10h'));
    await api.acquire();
    const controller = new AbortController();
    const [large, small] = [api.acquire({ permits: 3, signal: controller.signal }), api.acquire()];
    expect(await stillWaiting(large, small)).toBe(true);
    controller.abort('hung up');
    await expect(large).rejects.toBe('hung up');
    await small;
    expect(await api.availablePermits()).toBe(1);
  });

  test('a deploy that changes the rate keeps what was used', async () => {
    await limiter(rule(5, '10h')).acquire({ permits: 4 });
    expect(await limiter(rule(10, '10h')).availablePermits()).toBe(6);
    expect(await limiter(rule(2, '10h')).availablePermits()).toBe(0);
    expect(await limiter(rule(2, '10h')).tryAcquire()).toBe(false);
    expect(await limiter(rule(5, '20h')).availablePermits()).toBe(5);
  });

  test('a lost reply is charged once', async () => {
    const proxy = await redis.proxy();
    const api = limiter(rule(5, '10h'), { url: proxy.url });
    await Promise.all([proxy.loseReply('limiter.acquire'), api.acquire({ permits: 2 })]);
    expect(await api.availablePermits()).toBe(3);
  });

  test('the largest rate and the longest period are exact', async () => {
    const api = limiter(rule(2 ** 31 - 1, '100y'));
    await api.acquire({ permits: 2 ** 31 - 1 });
    expect(await retryAfter(api.acquire({ permits: 2 ** 31 - 1, waitTime: 0 }))).toBeGreaterThan(3e12);
  });

  test.each([6, -1, 1.5, NaN])('%p of 5 permits are refused rather than awaited', async (permits) => {
    const api = limiter(rule(5, '1s'));
    await expect(api.acquire({ permits })).rejects.toThrow(InvalidArgumentError);
    await expect(api.tryAcquire({ permits })).rejects.toThrow(/permits/);
    expect(await api.availablePermits()).toBe(5);
  });
});

describe('the sliding window', () => {
  test('no window admits more than the rate, wherever it starts, and the log stays bounded', async () => {
    const [rate, per] = [20, 200];
    const grants: { sent: number; answered: number }[] = [];
    const press = async () => {
      const api = limiter({ rate, per });
      while (grants.length < 5 * rate) {
        const sent = performance.now();
        if (await api.tryAcquire()) grants.push({ sent, answered: performance.now() });
      }
    };
    // One early grant starts a fixed window, whose edge the rest would then straddle.
    const opener = limiter({ rate, per });
    const sent = performance.now();
    await opener.acquire();
    grants.push({ sent, answered: performance.now() });
    await sleep(per * 0.7);
    await Promise.all(repeat(3, press));

    const surelyWithin = (start: number) =>
      grants.filter((grant) => grant.sent >= start && grant.answered < start + per - 1).length;
    expect(Math.max(...grants.map((grant) => surelyWithin(grant.sent)))).toBeLessThanOrEqual(rate);
    for (const key of await stateKeys()) expect(await redis.admin.zcard(key)).toBeLessThanOrEqual(rate);
  });
});

describe('GCRA', () => {
  test('the burst is the most at once, and the rate sets the wait', async () => {
    const api = limiter({ rate: 6, per: '1h', burst: 2 });
    await expect(api.acquire({ permits: 3 })).rejects.toThrow(/at most 2 permits/);
    await api.acquire({ permits: 2 });
    expect(await minutesToRetry(api.acquire({ waitTime: 0 }))).toBe(10);
    expect(await minutesToRetry(api.acquire({ permits: 2, waitTime: 0 }))).toBe(20);
  });

  test('retryAfter is right just after a deploy has lowered the rate', async () => {
    await limiter({ rate: 6, per: '1h', burst: 1 }).acquire();
    const api = limiter({ rate: 1, per: '1h', burst: 1 });
    const minutes = await minutesToRetry(api.acquire({ waitTime: 0 }));
    const [key] = await stateKeys();
    expect(minutes).toBe(Math.round((await redis.admin.pttl(key!)) / MINUTE));
  });

  test('memory does not grow with the grants', async () => {
    const api = limiter({ rate: 1, per: '1h', burst: 1000 });
    for (let grant = 0; grant < 100; grant++) await api.acquire();
    const keys = await stateKeys();
    expect(keys).toHaveLength(1);
    expect(await redis.admin.strlen(keys[0]!)).toBeLessThan(70);
  });
});

test.each([
  [{ rate: 0, per: '1s' }, /rate must/],
  [{ rate: 1.5, per: '1s' }, /rate must/],
  [{ rate: 1 }, /per must/],
  [{ rate: 1, per: 0 }, /per must/],
  [{ rate: 1, per: 'soon' }, /per must/],
  [{ rate: 1, per: Infinity }, /per must/],
  [{ rate: 1, per: '1s', burst: 0 }, /burst must/],
  [{ rate: 1, interval: '1s' }, /no option "interval"/],
  [undefined, /must be an object/],
])('the configuration %j is refused', (rule, message) => {
  expect(() => limiter(rule as RateLimiterOptions)).toThrow(message);
});
