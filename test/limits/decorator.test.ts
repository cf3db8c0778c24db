import { describe, expect, it } from '@jest/globals';
import { Cached, LimitExceededError, RateLimited, RedisUnavailableError } from 'nestjs-redisson';
import { attachFakeRedisson, FakeRedissonClient } from 'nestjs-redisson/testing';
import { lastValueFrom, type Observable, of } from 'rxjs';
import { failureOf, useApps } from '../nest/apps.js';
import { deferred } from '../support/until.js';

const { redis, service, decorated } = useApps();
const nothing = () => undefined;
const hourly = (rate: number, key: string, more = {}) =>
  RateLimited(rate, { per: '1h', key, waitTime: 0, ...more });
const free = (rate: number, key: string) =>
  redis.client().getRateLimiter(key, { rate, per: '1h' }).availablePermits();
const admitted = async (calls: Promise<unknown>[]) =>
  (await Promise.allSettled(calls)).filter(({ status }) => status === 'fulfilled').length;

describe('cost', () => {
  it('is a number, or a function of the arguments', async () => {
    await (
      await decorated(hourly(10, 'fixed', { cost: ' 4 ' }))
    )(nothing);
    const run = await decorated(hourly(10, 'sized', { cost: (items: unknown[]) => items.length }));
    await run([1, 2, 3], nothing);
    await run([], nothing);
    await expect(run(Array(8), nothing)).rejects.toBeInstanceOf(LimitExceededError);
    expect([await free(10, 'fixed'), await free(10, 'sized')]).toEqual([6, 7]);
  });

  it('counts against a limit on calls at once', async () => {
    const run = await decorated(RateLimited(5, { key: 'pool', cost: (size: number) => size }));
    const pool = redis.client().getPermitExpirableSemaphore('pool', { permits: 5 });
    expect([
      await run(3, () => pool.availablePermits()),
      await run(0, () => pool.availablePermits()),
    ]).toEqual([2, 5]);
  });

  it('is refused when it is no count, or can never be met', async () => {
    await expect(decorated(hourly(3, 'a', { cost: 4 }))).rejects.toThrow(
      /cost must be a whole number from 0 to 3/,
    );
    const run = await decorated(hourly(3, 'a', { cost: (size: number) => size }));
    await expect(run(-1, nothing)).rejects.toThrow(/The cost of Service.run must be/);
    await expect(run(4, nothing)).rejects.toThrow(/at most 3 permits/);
  });
});

describe('several limits on one method', () => {
  it.each([
    ['outer', () => [hourly(2, 'tight'), hourly(10, 'wide')]],
    ['inner', () => [hourly(10, 'wide'), hourly(2, 'tight')]],
  ])('charge nothing for the calls that the %s one refuses', async (_, limits) => {
    const run = await decorated(...limits());
    expect(await admitted(Array.from({ length: 30 }, () => run(nothing)))).toBe(2);
    expect(await free(10, 'wide')).toBe(8);
  });

  it('keep the charge of a call that ran and threw', async () => {
    const run = await decorated(hourly(5, 'a'), hourly(5, 'b'));
    await expect(run(() => Promise.reject(new LimitExceededError('own')))).rejects.toThrow('own');
    expect([await free(5, 'a'), await free(5, 'b')]).toEqual([4, 4]);
  });

  it('wait each for its own waitTime', async () => {
    const smooth = () => RateLimited(1, { per: 100, key: 'smooth', waitTime: Infinity });
    const run = await decorated(hourly(2, 'quota'), smooth());
    expect(await admitted([run(nothing), run(nothing)])).toBe(2);
    await expect(run(nothing)).rejects.toBeInstanceOf(LimitExceededError);
  });

  it.each([undefined, 5])(
    'give a rate back when a limit on calls at once refuses (burst %s)',
    async (burst) => {
      const run = await decorated(hourly(5, 'rate', { burst }), RateLimited(1, { key: 'one', waitTime: 0 }));
      const [entered, gate] = [deferred(), deferred()];
      const first = run(() => (entered.resolve(), gate.promise));
      await entered.promise;
      expect(await admitted([run(nothing), run(nothing), run(nothing)])).toBe(0);
      gate.resolve();
      await first;
      await run(nothing);
      const limiter = redis.client().getRateLimiter('rate', { rate: 5, per: '1h', burst });
      expect(await limiter.availablePermits()).toBe(3);
    },
  );

  it('stay apart when another guard stands between them', async () => {
    const run = await decorated(hourly(9, 'calls'), Cached('key', { ttl: '1m' }), hourly(9, 'misses'));
    for (let call = 0; call < 3; call++) await run(() => 'value');
    expect([await free(9, 'calls'), await free(9, 'misses')]).toEqual([6, 8]);
  });

  it('fail open only if all of them do', async () => {
    class Search {
      @hourly(1, 'a', { failOpen: true })
      @hourly(1, 'b', { failOpen: true })
      async open() {
        return 'ran';
      }
      @hourly(1, 'a', { failOpen: true })
      @hourly(1, 'b')
      async strict() {}
    }
    const proxy = await redis.proxy();
    const search = await service(Search, { url: proxy.url, commandTimeout: '3s' });
    proxy.refuse();
    const outcomes = await Promise.all([search.open(), failureOf(search.strict())]);
    proxy.heal();
    expect(outcomes).toEqual(['ran', expect.any(RedisUnavailableError)]);
  });

  it('work on an Observable, and in the test double', async () => {
    class Feed {
      @hourly(5, 'wide', { observable: true })
      @hourly(1, 'tight')
      read(): Observable<string> {
        return of('item');
      }
    }
    const feed = new Feed();
    const fake = attachFakeRedisson(feed, new FakeRedissonClient({ countRates: true }));
    expect(await lastValueFrom(feed.read())).toBe('item');
    await expect(lastValueFrom(feed.read())).rejects.toBeInstanceOf(LimitExceededError);
    expect(fake.taken).toEqual(['wide', 'tight']);
  });
});
