import { afterEach, describe, expect, it } from '@jest/globals';
import { Test, type TestingModule } from '@nestjs/testing';
import { array, assert, asyncProperty, constantFrom, oneof, string, tuple } from 'fast-check';
import {
  Cached,
  CacheEvict,
  CacheEvictTags,
  CachePut,
  currentHold,
  LimitExceededError,
  Locked,
  Once,
  RateLimited,
  RedissonClient,
  unitOfWork,
} from 'nestjs-redisson';
import { RedissonTestingModule } from 'nestjs-redisson/testing';
import { keepNear, nearOptions } from '../cache/near-support.js';
import { stalled } from '../cache/support.js';
import { failureOf, useApps } from './apps.js';

const { redis, start } = useApps();
const doubles: TestingModule[] = [];
afterEach(() => Promise.all(doubles.splice(0).map((app) => app.close())));

const onRedis = (...providers) => start({ providers });
const onDouble = async (...providers) => {
  const app = await Test.createTestingModule({ imports: [RedissonTestingModule], providers }).compile();
  doubles.push(app);
  return app.init();
};
const BACKENDS = [
  ['Redis', onRedis],
  ['the test double', onDouble],
] as const;

const HOUR = { ttl: '1h' };
const SHOP = { cache: 'shop', ...HOUR };
const ONE_AN_HOUR = { per: '1h', waitTime: 0 };

/** Each method returns its own name and arguments. */
function shopWith(decorator: (key: string) => MethodDecorator) {
  class Shop {
    runs = 0;
    tenant = 'acme';
    run(...what: unknown[]) {
      this.runs++;
      return what;
    }
    @decorator('#{0}:#{1}') async pair(a: string, b: string) {
      return this.run('pair', a, b);
    }
    @decorator('tight#{0}#{1}-#{2}') async tight(a: string, b: string, c: string) {
      return this.run('tight', a, b, c);
    }
    @decorator('user:#{0}') async user(id: unknown) {
      return this.run('user', id);
    }
    @decorator('user:#{0}:tokens') async tokens(id: string) {
      return this.run('tokens', id);
    }
    @decorator('#{0}') async title(id: unknown) {
      return this.run('title', id);
    }
    @decorator('#{0}') async reviews(id: unknown) {
      return this.run('reviews', id);
    }
    @decorator('#{this.tenant}/#{0}') async own(id: number) {
      return this.run(this.tenant, id);
    }
  }
  return Shop;
}

const CACHED = (key) => Cached(key, SHOP) as MethodDecorator;
const ONCE = (key) => Once(key, HOUR) as MethodDecorator;
const DECORATORS = [
  ['@Cached', CACHED],
  ['@Cached with near', (key) => Cached(key, { ...SHOP, near: { maxEntries: 100 } }) as MethodDecorator],
  ['@Once', ONCE],
] as const;

const COLLIDING = [
  [
    ['pair', 'acme:eu', 'tea'],
    ['pair', 'acme', 'eu:tea'],
  ],
  [
    ['tight', '1', '23', 'x'],
    ['tight', '12', '3', 'x'],
  ],
  [
    ['tokens', '1'],
    ['user', '1:tokens'],
  ],
  [
    ['title', 1],
    ['reviews', 1],
  ],
] as const;

const piece = string({ unit: constantFrom('a', ':', '-', '#'), minLength: 1, maxLength: 2 });
const calls = array(
  oneof(
    tuple(constantFrom('pair'), piece, piece),
    tuple(constantFrom('tight'), piece, piece, piece),
    tuple(
      constantFrom('user', 'tokens', 'title', 'reviews'),
      array(oneof(piece, constantFrom('user', 'tokens')), { minLength: 1, maxLength: 3 }).map((all) =>
        all.join(':'),
      ),
    ),
  ),
  { minLength: 10, maxLength: 30 },
);

describe.each(BACKENDS)('on %s', (_, open) => {
  const shopOf = async (decorator) => {
    const Shop = shopWith(decorator);
    const app = await open(Shop);
    const shop = app.get(Shop);
    return { shop, client: app.get(RedissonClient), call: ([method, ...args]) => shop[method](...args) };
  };

  describe.each(DECORATORS)('%s', (_, decorator) => {
    it('gives calls with one key their own results, in turn and at once', async () => {
      const { shop, call } = await shopOf(decorator);
      for (const pair of COLLIDING) {
        expect(await Promise.all([...pair, ...pair].map(call))).toEqual([...pair, ...pair]);
        for (const each of pair) {
          expect(await call(each)).toEqual(each);
          const { runs } = shop;
          expect([await call(each), shop.runs]).toEqual([each, runs]);
        }
      }
      expect(await shop.own(1)).toEqual(['acme', 1]);
      shop.tenant = 'zeta';
      expect(await shop.own(1)).toEqual(['zeta', 1]);
      expect(redis.logs).toEqual([]);
    });

    it('never shares a result between different argument lists', async () => {
      const { shop, call } = await shopOf(decorator);
      const seen = new Set<string>();
      await assert(
        asyncProperty(calls, async (list) => {
          expect(await Promise.all(list.map(call))).toEqual(list);
          for (const each of list) seen.add(JSON.stringify(each));
        }),
        { seed: 22, numRuns: 40 },
      );
      // A cache may run a call again, since those with one key take turns in its entry.
      expect(decorator === ONCE ? shop.runs : Math.min(shop.runs, seen.size)).toBe(seen.size);
    });

    it('keeps two subclasses apart in a method that they inherit', async () => {
      class Base {
        @decorator('#{0}') async find(_id: number) {
          return this.constructor.name;
        }
      }
      class Users extends Base {}
      class Orders extends Base {}
      const app = await open(Users, Orders);
      expect([await app.get(Users).find(1), await app.get(Orders).find(1)]).toEqual(['Users', 'Orders']);
    });
  });

  it("caches 1 apart from '1', and runs them once together", async () => {
    const [cached, once] = [(await shopOf(CACHED)).shop, (await shopOf(ONCE)).shop];
    expect([await cached.user(1), await cached.user('1')]).toEqual([
      ['user', 1],
      ['user', '1'],
    ]);
    expect([await once.user(1), await once.user('1'), once.runs]).toEqual([['user', 1], ['user', 1], 1]);
  });

  it('caches and evicts empty, long and ill-formed text', async () => {
    const { shop, client } = await shopOf(CACHED);
    const texts = [
      '',
      'x'.repeat(2000),
      `${'x'.repeat(1999)}y`,
      '\ud83d',
      '\ud83e',
      '%#',
      'é'.repeat(100_000),
    ];
    const titles = () => Promise.all(texts.map(async (text) => (await shop.title(text))[1]));
    expect([await titles(), await titles(), shop.runs]).toEqual([texts, texts, texts.length]);
    const cache = client.getCache('shop', HOUR);
    for (const [index, text] of texts.entries()) {
      await cache.evictAfter(text, () => {});
      expect([await titles(), shop.runs]).toEqual([texts, texts.length + index + 1]);
      await cache.getOrLoad('tagged', () => index, { tags: [text] });
      await cache.evictTags(text);
      expect(await cache.get('tagged')).toBeUndefined();
    }
  });

  it('reaches an entry by its plain key, and serves a put only to the call that it was for', async () => {
    class Users {
      @Cached('user:#{0}:#{1}', SHOP) async find(a: string, b: string) {
        return `loaded ${a} ${b}`;
      }
      @CachePut('user:#{0.a}:#{0.b}', SHOP) async save({ a, b }) {
        return `saved ${a} ${b}`;
      }
      @CacheEvict('user:#{0}', SHOP) async remove(_key: string) {}
    }
    const app = await open(Users);
    const [users, cache] = [app.get(Users), app.get(RedissonClient).getCache('shop', HOUR)];
    await users.save({ a: 'a:b', b: 'c' });
    expect([await users.find('a:b', 'c'), await users.find('a', 'b:c')]).toEqual([
      'saved a:b c',
      'loaded a b:c',
    ]);
    expect(await cache.get('user:a:b:c')).toBe('loaded a b:c');
    await users.remove('a:b:c');
    expect(await cache.get('user:a:b:c')).toBeUndefined();
    await cache.putAfter('user:a:b', () => 'put');
    expect(await users.find('a', 'b')).toBe('put');
  });

  it("does not wait for another method's slow load of the same key", async () => {
    const load = stalled(() => 'title');
    class Books {
      @Cached('#{0}', SHOP) title(_id: number) {
        return load.run();
      }
      @Cached('#{0}', SHOP) async reviews(_id: number) {
        return 'reviews';
      }
    }
    const app = await open(Books);
    const title = app.get(Books).title(1);
    await load.started;
    expect(await app.get(Books).reviews(1)).toBe('reviews');
    load.finish();
    await title;
    // A takeover would have stored the reviews.
    expect(await app.get(RedissonClient).getCache('shop', HOUR).get(1)).toBe('title');
  });

  it('records two handlers of one event, nested or in one unit, and forgets both', async () => {
    const runs: string[] = [];
    class Events {
      @Once('#{0}', HOUR) async bill(id: string) {
        runs.push('bill');
        return `billed, ${await this.mail(id)}`;
      }
      @Once('#{0}', HOUR) async mail(_id: string) {
        runs.push('mail');
        return 'mailed';
      }
    }
    const app = await open(Events);
    const events = app.get(Events);
    const both = async () => [await events.bill('e'), await events.mail('e')];
    const results = ['billed, mailed', 'mailed'];
    expect([await both(), await both(), runs.splice(0)]).toEqual([results, results, ['bill', 'mail']]);
    expect(await app.get(RedissonClient).getOnce('default', HOUR).forget('e')).toBe(true);
    expect([await unitOfWork(both), await both(), runs]).toEqual([results, results, ['bill', 'mail']]);
  });

  it('calls a key function with the instance', async () => {
    class Stock {
      tenant = 'acme';
      @Locked(function (this: Stock, id: number) {
        return `${this.tenant}:${id}`;
      })
      async take(_id: number) {
        return currentHold()!.name;
      }
    }
    expect(await (await open(Stock)).get(Stock).take(7)).toBe('acme:7');
  });
});

it('counts each call against its own rate', async () => {
  const Shop = shopWith((key) => RateLimited(1, { ...ONE_AN_HOUR, key }) as MethodDecorator);
  const shop = (await onRedis(Shop)).get(Shop);
  const call = ([method, ...args]) => shop[method](...args);
  const seen = new Set<string>();
  const check = async (list) => {
    for (const each of list) {
      const outcome = await call(each).catch((error) => error.constructor);
      expect(outcome).toEqual(seen.has(JSON.stringify(each)) ? LimitExceededError : each);
      seen.add(JSON.stringify(each));
    }
  };
  await check([...COLLIDING.flat(), ...COLLIDING.flat()]);
  await assert(asyncProperty(calls, check), { seed: 22, numRuns: 40 });
});

it('shares a limit that has a name, with other methods and with getRateLimiter', async () => {
  class Mail {
    @RateLimited(2, { ...ONE_AN_HOUR, key: 'mail:#{0}' }) async send(_to: string) {}
    @RateLimited(2, { ...ONE_AN_HOUR, key: 'mail:#{0}' }) async resend(_to: string) {}
  }
  const app = await onRedis(Mail);
  await app.get(Mail).send('a-b@c.example');
  await app.get(Mail).resend('a-b@c.example');
  const limiter = app.get(RedissonClient).getRateLimiter('mail:a-b@c.example', { rate: 2, per: '1h' });
  expect(await limiter.availablePermits()).toBe(0);
});

it.each([CACHED, ONCE, (key) => RateLimited(1, { ...ONE_AN_HOUR, key }) as MethodDecorator])(
  'does not start with two classes of one name whose calls would meet: %#',
  async (decorator) => {
    const serviceWith = (key: string) => {
      class Service {
        @decorator(key) async find(_id: number) {}
      }
      return Service;
    };
    await onRedis(serviceWith('user:#{0}'), serviceWith('order:#{0}'));
    await expect(onRedis(serviceWith('#{0}'), serviceWith('#{0.id}'))).rejects.toThrow(
      'Two classes are named Service',
    );
  },
);

it("keeps a second handler's record when the first handler's has gone", async () => {
  const Shop = shopWith(ONCE);
  const shop = (await onRedis(Shop)).get(Shop);
  await shop.title(1);
  await shop.reviews(1);
  expect(await redis.admin.del('nestjs-redisson:done:{default:1}')).toBe(1);
  expect([await shop.reviews(1), shop.runs]).toEqual([['reviews', 1], 2]);
  expect([await shop.title(1), await shop.reviews(1), shop.runs]).toEqual([['title', 1], ['reviews', 1], 3]);
  for (const key of await redis.keys()) expect(await redis.admin.pttl(key)).toBeGreaterThan(0);
});

it("does not serve another method's near copy", async () => {
  const Shop = shopWith((key) => Cached(key, { cache: 'shop', ...nearOptions() }) as MethodDecorator);
  const app = await onRedis(Shop);
  await app.get(Shop).title(1);
  await keepNear(app.get(RedissonClient).getCache('shop', nearOptions()), '1', 'unused');
  expect(await app.get(Shop).reviews(1)).toEqual(['reviews', 1]);
});

it('does not suggest an optional placeholder for a missing @Once key', async () => {
  const Shop = shopWith(ONCE);
  const shop = (await onDouble(Shop)).get(Shop);
  for (const id of [undefined, null, '']) {
    const { message } = await failureOf(shop.title(id));
    expect(message).toMatch(/so the method was not run. Without an id/);
    expect(message).not.toContain('?');
  }
});

it.each([
  CacheEvict('list:*'),
  CacheEvict(['a', '#{0}:*']),
  CacheEvictTags('shop:*'),
  CacheEvict('#{0}', { tags: ['shop'] } as never),
])('refuses an eviction that would miss what it is meant for: %#', (decorator) => {
  expect(() => shopWith(() => decorator as MethodDecorator)).toThrow(/use @CacheEvictTags/);
});
