import { afterEach, describe, expect, it, jest } from '@jest/globals';
import fc from 'fast-check';
import { FakeRedissonClient } from 'nestjs-redisson/testing';
import { RedissonThrottlerStorage } from 'nestjs-redisson/throttler';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis('standalone');
const replicas = () => Promise.all([0, 1, 2].map(() => redis.spawn('limits/jobs.js')));

it('1,000 concurrent requests over three replicas pass exactly the limit of the real throttler', async () => {
  const options = { ...redis.options, commandTimeout: '30s' };
  const throttlers = [{ limit: 137, ttl: 3_600_000 }];
  const urls = await Promise.all(
    (await replicas()).map((each) => each.run<string>('serve', options, throttlers)),
  );
  const responses = await Promise.all(Array.from({ length: 1000 }, (_, n) => fetch(urls[n % 3]!)));
  const passed = responses.filter(({ status }) => status === 200);
  expect(passed).toHaveLength(137);
  expect(responses.filter(({ status }) => status === 429)).toHaveLength(863);
  expect(new Set(passed.map(({ headers }) => headers.get('x-ratelimit-remaining'))).size).toBe(137);
}, 120_000);

it("one caller's flood over three processes takes from a shared limit only what it was granted", async () => {
  const shared = { name: 'all', rate: 100, per: '1h' };
  const workers = await replicas();
  const flood = async (user: string) => {
    const limits = [shared, { name: user, rate: 1, per: '1h', burst: 40 }];
    const counts = await Promise.all(workers.map((worker) => worker.run<number>('rush', 300, limits)));
    return counts.reduce((sum, count) => sum + count);
  };
  expect(await Promise.all([flood('ann'), flood('bob')])).toEqual([40, 40]);
  expect(await flood('cy')).toBe(20);
  expect(
    await redis.client().getRateLimiter('cy', { rate: 1, per: '1h', burst: 40 }).availablePermits(),
  ).toBe(20);
});

it('the real throttler honours named throttlers, blockDuration and headers over two apps', async () => {
  const throttlers = [
    { limit: 5, ttl: 3_600_000 },
    { name: 'login', limit: 2, ttl: 600_000, blockDuration: 7_200_000 },
  ];
  const worker = await redis.spawn('limits/jobs.js');
  const serve = () => worker.run<string>('serve', redis.options, throttlers);
  const [a, b] = [await serve(), await serve()];
  expect(Object.fromEntries((await fetch(a)).headers)).toMatchObject({
    'x-ratelimit-remaining': '4',
    'x-ratelimit-reset': '3600',
    'x-ratelimit-remaining-login': '1',
    'x-ratelimit-reset-login': '600',
  });
  expect((await fetch(b)).headers.get('x-ratelimit-remaining-login')).toBe('0');
  const refused = await fetch(a);
  expect([refused.status, refused.headers.get('retry-after-login')]).toEqual([429, '7200']);
  expect((await fetch(b)).status).toBe(429);
});

it('while Redis is down the real throttler answers 503, or with failOpen lets requests through', async () => {
  const [proxy, worker] = await Promise.all([redis.proxy(), redis.spawn('limits/jobs.js')]);
  const serve = (failOpen: boolean) =>
    worker.run<string>(
      'serve',
      { url: proxy.url, commandTimeout: '2s' },
      [{ limit: 1, ttl: 60_000 }],
      failOpen,
    );
  const urls = [await serve(false), await serve(true)];
  proxy.refuse();
  expect(await Promise.all(urls.map(async (url) => (await fetch(url)).status))).toEqual([503, 200]);
  await until(() => worker.emitted<string>('log').some((line) => line.includes('not throttled')));
});

describe("beside the package's own storage", () => {
  afterEach(() => void jest.restoreAllMocks());

  /** Time moves in steps that dwarf the test's own, and never lands on the end of a hit or a block. */
  const STEP = 1_000_000;
  const lengths = fc.integer({ min: 1, max: 4 }).map((steps) => (steps - 0.5) * STEP);
  const scenario = fc.record({
    limit: fc.integer({ min: 0, max: 4 }),
    ttl: lengths,
    block: fc.oneof(fc.constant(0), lengths),
    pauses: fc.array(fc.constantFrom(0, 0, 0, 1, 1, 2, 5), { minLength: 10, maxLength: 25 }),
  });
  /** To the nearest half step. The package's time to the end of a block means nothing without one. */
  const rounded = ({ totalHits, timeToExpire, isBlocked, timeToBlockExpire }) => ({
    totalHits,
    isBlocked,
    reset: Math.round((timeToExpire * 2000) / STEP),
    retry: isBlocked ? Math.round((timeToBlockExpire * 2000) / STEP) : 0,
  });

  /** Redis's clock cannot be moved, so what it has stored is made older. */
  async function age(millis: number) {
    for (const key of await redis.keys()) {
      const [header, ...hits] = await redis.admin.zrange(key, '0', '-1');
      const older = header!.replace(/\d{2,}/g, (time) => String(Number(time) - millis));
      const changes = redis.admin.multi().zadd(key, 0, older).zrem(key, header!);
      for (const hit of hits) changes.zincrby(key, -millis, hit);
      await changes.exec();
    }
  }

  it('Redis and the test double give the same answers', async () => {
    let time = Date.now();
    jest.spyOn(Date, 'now').mockImplementation(() => time);
    const ours = [redis.client(), new FakeRedissonClient({ countRates: true })].map(
      (client) => new RedissonThrottlerStorage(client),
    );
    const theirs = await redis.spawn('limits/jobs.js');
    const property = fc.asyncProperty(scenario, async ({ limit, ttl, block, pauses }) => {
      await redis.admin.flushall();
      const hit = [redis.name(), ttl, limit, block, 'default'] as const;
      const answers = await theirs.run<never[]>(
        'replay',
        hit,
        pauses.map((steps) => steps * STEP),
      );
      for (const steps of pauses) {
        time += steps * STEP;
        if (steps > 0) await age(steps * STEP);
        const expected = rounded(answers.shift()!);
        for (const storage of ours) expect(rounded(await storage.increment(...hit))).toEqual(expected);
      }
    });
    await fc.assert(property, { seed: 16, numRuns: 40 });
  });
});
