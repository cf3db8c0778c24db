import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { Injectable, Module, type ModuleMetadata, type Provider } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import type { Redis } from 'ioredis';
import {
  Cached,
  CacheEvict,
  CachePut,
  getRedissonToken,
  InjectRedis,
  InjectRedisson,
  Locked,
  OnOneInstance,
  RateLimited,
  ReadLocked,
  RedissonClient,
  RedissonHealthIndicator,
  RedissonModule,
  type RedissonOptions,
} from 'nestjs-redisson';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { failureOf, heldName, useApps } from './apps.js';

const { redis, start, track } = useApps();
const other = useRedis('standalone');
const evicting = useRedis('standalone', {
  args: ['--maxmemory', '1gb', '--maxmemory-policy', 'allkeys-lru'],
});
const log = (line: string) => void redis.logs.push(line);
const second = (options: RedissonOptions = {}) =>
  RedissonModule.forRoot({ url: other.topology.url, logger: { warn: log, error: log }, ...options });
const startBare = async (metadata: ModuleMetadata) =>
  track(await Test.createTestingModule(metadata).compile()).init();
const SECOND = { client: 'second' };

@Injectable()
class Stock {
  @Locked('stock')
  async here<T>(job: () => T) {
    return job();
  }

  @Locked('stock', SECOND)
  async there<T>(job: () => T) {
    return job();
  }
}

describe('a named client', () => {
  const held = () => Promise.all([redis.admin.exists('stock'), other.admin.exists('stock')]);

  it.each<Provider>([Stock, { provide: Stock, useFactory: () => new Stock() }])(
    'serves the decorators that name it, and the unnamed one the rest: %#',
    async (provider) => {
      const stock = (await start({ imports: [second({ name: 'second' })], providers: [provider] })).get(
        Stock,
      );
      expect(await stock.here(held)).toEqual([1, 0]);
      expect(await stock.there(held)).toEqual([0, 1]);
      expect(await stock.here(() => stock.there(held))).toEqual([1, 1]);
      expect(redis.logs).toEqual([]);
    },
  );

  it.each([
    Locked(SECOND),
    ReadLocked('a', SECOND),
    RateLimited(1, SECOND),
    RateLimited(1, { per: '1m', ...SECOND }),
    OnOneInstance(SECOND),
    OnOneInstance('a', SECOND),
    Cached('a', { cache: 'c', ttl: '1m', ...SECOND }),
    CachePut('a', { cache: 'c', ttl: '1m', ...SECOND }),
    CacheEvict('a', { cache: 'c', ...SECOND }),
  ] as MethodDecorator[])('is open to every decorator, with no unnamed client: %#', async (decorator) => {
    class Service {
      @decorator
      async run() {
        return other.admin.dbsize();
      }
    }
    const app = await startBare({ imports: [second({ name: 'second' })], providers: [Service] });
    expect(await app.get(Service).run()).toBeGreaterThan(0);
  });

  it('may evict if it only caches and limits', async () => {
    class Prices {
      @RateLimited(5, { per: '1m', ...SECOND })
      @Cached('#{0}', { cache: 'prices', ttl: '1m', ...SECOND })
      async of(id: number) {
        return id;
      }

      @Locked('price')
      async change() {}
    }
    const imports = [second({ name: 'second', url: evicting.topology.url })];
    const prices = (await start({ imports, providers: [Prices] })).get(Prices);
    await prices.change();
    expect([await prices.of(7), await evicting.admin.dbsize(), redis.logs]).toEqual([7, 2, []]);
  });

  it('comes from forRootAsync, and is injected by name', async () => {
    @Injectable()
    class Reports {
      constructor(
        readonly first: RedissonClient,
        @InjectRedisson() readonly unnamed: RedissonClient,
        @InjectRedisson('second') readonly named: RedissonClient,
        @InjectRedis('second') readonly connection: Redis,
      ) {}
    }
    const named = RedissonModule.forRootAsync({ name: 'second', useFactory: async () => other.options });
    const app = await start({ imports: [named], providers: [Reports] });
    const reports = app.get(Reports);
    expect(reports.unnamed).toBe(reports.first);
    expect(reports.named).toBe(app.get(getRedissonToken('second')));
    await reports.connection.set('mark', 1);
    expect([await redis.admin.exists('mark'), await other.admin.exists('mark')]).toEqual([0, 1]);
    await app.close();
    await expect(reports.named.getLock('a').lock()).rejects.toMatchObject({ code: 'CLIENT_CLOSED' });
  });

  it('cannot get its name from a factory', async () => {
    const imports = [
      RedissonModule.forRootAsync({ useFactory: () => ({ ...other.options, name: 'second' }) }),
    ];
    await expect(startBare({ imports })).rejects.toThrow('given to forRootAsync() itself');
  });

  it('that the app lacks is never replaced by the unnamed one', async () => {
    const stock = (await start({ imports: [second({ name: 'Second' })], providers: [Stock] })).get(Stock);
    expect((await failureOf(stock.there(heldName))).message).toMatch('no Redisson client named "second"');
  });

  it('has a health check of its own', async () => {
    const proxy = await other.proxy();
    const app = await start({ imports: [second({ name: 'second', url: proxy.url, commandTimeout: '2s' })] });
    const health = app.get(RedissonHealthIndicator);
    expect(await health.pingCheck('b', { ...SECOND, timeout: '20s' })).toEqual({ b: { status: 'up' } });
    proxy.refuse();
    expect(await health.pingCheck('b', SECOND)).toMatchObject({ b: { status: 'down' } });
    expect(await health.pingCheck('a', { timeout: '20s' })).toEqual({ a: { status: 'up' } });
    await expect(health.pingCheck('c', { client: 'third' })).rejects.toThrow('named "third"');
  });
});

describe('a second forRoot() without a name', () => {
  it.each([
    ['server', () => ({})],
    ['database', () => ({ url: `${redis.topology.url}/1` })],
    ['prefix', () => ({ url: redis.topology.url, keyPrefix: 'other:' })],
  ])('stops the start and names the fix, for another %s', async (_, options) => {
    await expect(start({ imports: [second(options())] })).rejects.toThrow(
      /same lock at once.*forRoot\(\{ name: /,
    );
  });

  it('leaves no connection open when it stops the start', async () => {
    const connections = async () =>
      String(await redis.admin.client('LIST'))
        .trim()
        .split('\n').length;
    const before = await connections();
    await expect(start({ imports: [second({ url: `${redis.topology.url}/1` })] })).rejects.toThrow(
      'same lock',
    );
    await until(async () => (await connections()) <= before);
  });

  it('is harmless for one server that evicts', async () => {
    const options = { name: 'second', url: evicting.topology.url };
    await start({ imports: [second(options), second(options)] });
    expect(redis.logs).toEqual([]);
  });

  it('is harmless for the same server, even at another address', async () => {
    const proxy = await redis.proxy();
    const app = await start({ imports: [second({ url: proxy.url })], providers: [Stock] });
    expect(await app.get(Stock).here(heldName)).toBe('stock');
    expect(redis.logs).toEqual([]);
  });

  it('is like a second one with the same name', async () => {
    const imports = [second({ name: 'second' }), second({ name: 'second', url: redis.topology.url })];
    await expect(start({ imports })).rejects.toThrow('more than once with the name "second"');
  });
});

describe('while forRootAsync waits for its options', () => {
  @Module({ providers: [Stock], exports: [Stock] })
  class StockModule {}
  const needingStock = (useFactory: (stock: Stock) => Promise<RedissonOptions>) =>
    RedissonModule.forRootAsync({ imports: [StockModule], inject: [Stock], useFactory });

  it('the factory may inject a decorated provider', async () => {
    const app = await startBare({ imports: [needingStock(async () => redis.options)] });
    expect(await app.get(Stock).here(heldName)).toBe('stock');
  });

  it('a call that the options depend on fails at once, with the reason', async () => {
    await expect(
      startBare({ imports: [needingStock((stock) => stock.here(() => redis.options))] }),
    ).rejects.toThrow('forRootAsync() needs its object');
  });

  it('so does one made by a dependency of its dependency', async () => {
    @Module({
      imports: [StockModule],
      providers: [
        {
          provide: 'url',
          inject: [Stock],
          useFactory: (stock: Stock) => stock.here(() => redis.topology.url),
        },
      ],
      exports: ['url'],
    })
    class UrlModule {}
    const root = RedissonModule.forRootAsync({
      imports: [UrlModule],
      inject: ['url'],
      useFactory: (url) => ({ url }),
    });
    await expect(startBare({ imports: [root] })).rejects.toThrow('forRootAsync() needs its object');
  });

  it("another provider's factory may call a decorated method, which waits for the client", async () => {
    const app = await startBare({
      imports: [StockModule, RedissonModule.forRootAsync({ useFactory: () => sleep(50, redis.options) })],
      providers: [{ provide: 'warm', inject: [Stock], useFactory: (stock: Stock) => stock.here(heldName) }],
    });
    expect(app.get('warm')).toBe('stock');
  });
});
