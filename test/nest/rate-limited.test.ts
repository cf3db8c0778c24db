import { describe, expect, it } from '@jest/globals';
import { LimitExceededError, RateLimited, RedisUnavailableError } from 'nestjs-redisson';
import { deferred, until } from '../support/until.js';
import { failureOf, useApps } from './apps.js';

const { redis, service, decorated } = useApps();
const nothing = () => undefined;

async function admitted(calls: Promise<unknown>[]): Promise<number> {
  const outcomes = await Promise.allSettled(calls);
  const refusals = outcomes.filter((outcome) => outcome.status === 'rejected');
  for (const { reason } of refusals) expect(reason).toBeInstanceOf(LimitExceededError);
  return outcomes.length - refusals.length;
}

describe('@RateLimited(permits)', () => {
  it('runs that many calls at once over all apps, and the rest later', async () => {
    const apps = [await decorated(RateLimited(3)), await decorated(RateLimited('3'))];
    const impatient = await decorated(RateLimited(3, { waitTime: 0 }));
    const gate = deferred();
    let [running, most] = [0, 0];
    const job = async () => {
      most = Math.max(most, ++running);
      await gate.promise;
      await redis.admin.ping();
      running--;
    };
    const calls = apps.flatMap((run) => Array.from({ length: 6 }, () => run(job)));
    await until(() => running === 3);
    await expect(impatient(nothing)).rejects.toBeInstanceOf(LimitExceededError);
    gate.resolve();
    expect(await admitted(calls)).toBe(12);
    expect(most).toBe(3);
  });

  it("lets a nested call use its caller's permit", async () => {
    const run = await decorated(RateLimited(1, { waitTime: 0 }));
    expect(await run(() => run(() => 'nested'))).toBe('nested');
  });

  it('has one limit for each method', async () => {
    class Mailer {
      @RateLimited(1, { per: '1h', waitTime: 0 })
      async send() {}
      @RateLimited(1, { per: '1h', waitTime: 0 })
      async fetch() {}
    }
    const mailer = await service(Mailer);
    expect(await admitted([mailer.send(), mailer.fetch(), mailer.send(), mailer.fetch()])).toBe(2);
  });
});

describe('@RateLimited(rate, { per })', () => {
  it('admits that many calls for each key over all apps, and says when to retry', async () => {
    const limit = RateLimited(5, { per: '1h', key: 'tenant:#{0}', waitTime: 0 });
    const apps = [await decorated(limit), await decorated(limit)];
    for (const tenant of ['a', 'b']) {
      const calls = apps.flatMap((run) => Array.from({ length: 10 }, () => run(tenant, nothing)));
      expect(await admitted(calls)).toBe(5);
    }
    const { retryAfter } = (await failureOf(apps[0]!('a', nothing))) as LimitExceededError;
    expect(retryAfter).toBeGreaterThan(3_500_000);
    expect(retryAfter).toBeLessThanOrEqual(3_600_001);
  });

  it('waits for its time by default', async () => {
    const run = await decorated(RateLimited(1, { per: 300 }));
    const startedAt = performance.now();
    expect(await admitted([run(nothing), run(nothing)])).toBe(2);
    expect(performance.now() - startedAt).toBeGreaterThan(290);
  });

  it('admits a burst and no more', async () => {
    const run = await decorated(RateLimited(10, { per: '1h', burst: 3, waitTime: 0 }));
    expect(await admitted(Array.from({ length: 10 }, () => run(nothing)))).toBe(3);
  });
});

describe('failOpen', () => {
  it('lets calls through while Redis is down, with a warning, and is off by default', async () => {
    class Search {
      @RateLimited(1, { failOpen: true })
      async concurrent() {
        return 'ran';
      }
      @RateLimited(1, { per: '1h', failOpen: true })
      async windowed() {
        return 'ran';
      }
      @RateLimited(1)
      async strict() {}
    }
    const proxy = await redis.proxy();
    const search = await service(Search, { url: proxy.url, commandTimeout: '1s' });
    proxy.refuse();
    const outcomes = await Promise.all([search.concurrent(), search.windowed(), failureOf(search.strict())]);
    proxy.heal();
    expect(outcomes).toEqual(['ran', 'ran', expect.any(RedisUnavailableError)]);
    expect(redis.logs).toContainEqual(
      expect.stringContaining('Search.windowed is running without its limit'),
    );
  });

  it("still refuses over the limit, and does not rerun a method for the method's own Redis error", async () => {
    const run = await decorated(RateLimited(1, { per: '1h', waitTime: 0, failOpen: true }));
    const own = new RedisUnavailableError('own');
    let runs = 0;
    const job = () => {
      runs++;
      throw own;
    };
    await expect(run(job)).rejects.toBe(own);
    await expect(run(job)).rejects.toBeInstanceOf(LimitExceededError);
    expect(runs).toBe(1);
  });
});
