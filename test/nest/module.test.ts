import { inspect } from 'node:util';
import { describe, expect, it, jest } from '@jest/globals';
import { type DynamicModule, Injectable, Logger, Module } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import type { Redis } from 'ioredis';
import {
  InjectRedis,
  InvalidArgumentError,
  Locked,
  type RedissonAsyncOptions,
  RedissonClient,
  RedissonModule,
  type RedissonOptions,
  RedisUnavailableError,
} from 'nestjs-redisson';
import { until } from '../support/until.js';
import { failureOf, useApps } from './apps.js';

const { redis, compile, start, service, track } = useApps();
const PASSWORD = 'hunter2';

@Injectable()
class Shop {
  constructor(
    readonly redisson: RedissonClient,
    @InjectRedis() readonly redis: Redis,
  ) {}

  @Locked('shop')
  async work<T>(job: () => Promise<T>): Promise<T> {
    return job();
  }
}

@Module({ providers: [Shop] })
class ShopModule {}

async function shopWith(root: DynamicModule): Promise<Shop> {
  return track(await Test.createTestingModule({ imports: [ShopModule, root] }).compile()).get(Shop);
}

describe('configuration', () => {
  @Injectable()
  class Config {
    createRedissonOptions(): RedissonOptions {
      return { url: redis.topology.url, keyPrefix: 'app:' };
    }
  }
  @Module({ providers: [Config], exports: [Config] })
  class ConfigModule {}

  const keysWhileLocked = (shop: Shop) => shop.work(() => redis.keys('*shop'));

  it('comes from forRoot, for every module', async () => {
    const shop = await shopWith(RedissonModule.forRoot(new Config().createRedissonOptions()));
    expect(shop.redisson).toBeInstanceOf(RedissonClient);
    expect(await keysWhileLocked(shop)).toEqual(['app:shop']);
  });

  it.each<[string, RedissonAsyncOptions]>([
    [
      'useFactory',
      {
        imports: [ConfigModule],
        inject: [Config],
        useFactory: async (config: Config) => config.createRedissonOptions(),
      },
    ],
    ['useClass', { useClass: Config }],
    ['useExisting', { imports: [ConfigModule], useExisting: Config }],
  ])('comes from forRootAsync with %s', async (_, options) => {
    expect(await keysWhileLocked(await shopWith(RedissonModule.forRootAsync(options)))).toEqual(['app:shop']);
  });

  it.each(['40000', '40s'])('takes text from environment variables, such as %j', async (lease) => {
    const shop = await shopWith(
      RedissonModule.forRoot({
        redis: { host: '127.0.0.1', port: String(redis.topology.port), db: '0' },
        lockWatchdogTimeout: lease,
        waitTime: '50',
        mapHttpErrors: 'false\r',
        replicaSync: ' FALSE' as never,
        onDeadlock: 'Reject ' as never,
      }),
    );
    const ttl = await shop.work(() => redis.admin.pttl('shop'));
    expect(ttl).toBeGreaterThan(30_000);
    expect(ttl).toBeLessThanOrEqual(40_000);
    await redis.client().getLock('shop').lock();
    await expect(shop.work(async () => 0)).rejects.toThrow('within 50 ms');
  });

  it('takes a URL with spaces around it', async () => {
    const shop = await shopWith(RedissonModule.forRoot({ url: ` ${redis.topology.url}\r\n` }));
    expect(await keysWhileLocked(shop)).toEqual(['shop']);
  });

  it("logs through Nest's logger by default", async () => {
    const warn = jest.spyOn(Logger.prototype, 'warn').mockImplementation(() => undefined);
    const app = await start({}, { logger: undefined });
    await app
      .get(RedissonClient)
      .getLock('stock')
      .withLock(async (hold) => {
        await redis.admin.del('stock');
        await hold.extend('1s');
      })
      .catch(() => undefined);
    expect(warn.mock.calls).toEqual([[expect.stringContaining('"stock"')]]);
    warn.mockRestore();
  });
});

describe('start-up fails, naming the cause and never the password,', () => {
  const address = () => `127.0.0.1:${redis.topology.port}`;

  async function messageFor(options: RedissonOptions, type: unknown) {
    const error = await failureOf(compile({}, options));
    expect(error).toBeInstanceOf(type);
    expect(inspect([error, redis.logs], { depth: null })).not.toContain(PASSWORD);
    // What Nest prints when the start fails.
    return inspect(error);
  }

  it('for a mistyped key', async () => {
    expect(await messageFor({ pasword: PASSWORD } as RedissonOptions, InvalidArgumentError)).toMatch(
      'no option "pasword"',
    );
  });

  it("for another client's name for the address, which ioredis would ignore", async () => {
    const options = { port: redis.topology.port, url: `redis://:${PASSWORD}@${address()}` };
    expect(await messageFor({ redis: options }, InvalidArgumentError)).toMatch(
      'redis.url is not an ioredis option',
    );
  });

  it('for an unreadable duration', async () => {
    expect(await messageFor({ lockWatchdogTimeout: 'soon' }, InvalidArgumentError)).toMatch(
      /lockWatchdogTimeout.*"soon"/,
    );
  });

  it('for a bad URL', async () => {
    expect(await messageFor({ url: `http://:${PASSWORD}@${address()}` }, InvalidArgumentError)).toMatch(
      'redis://',
    );
  });

  it('for a wrong password', async () => {
    expect(
      await messageFor({ url: `redis://nobody:${PASSWORD}@${address()}` }, RedisUnavailableError),
    ).toMatch('WRONGPASS');
  });

  it('for an unreachable server', async () => {
    const proxy = await redis.proxy();
    proxy.refuse();
    const url = `redis://:${PASSWORD}@127.0.0.1:${proxy.port}`;
    expect(await messageFor({ url, commandTimeout: 300 }, RedisUnavailableError)).toMatch(
      `127.0.0.1:${proxy.port}`,
    );
  });

  it('for the module imported without forRoot()', async () => {
    await expect(Test.createTestingModule({ imports: [RedissonModule] }).compile()).rejects.toThrow(
      'RedissonModule.forRoot()',
    );
  });
});

describe('@InjectRedis()', () => {
  it('gives a connection for ordinary commands', async () => {
    const shop = await service(Shop);
    await shop.redis.hset('item', 'count', 3);
    expect(await redis.admin.hget('item', 'count')).toBe('3');
    expect(shop.redis).toBe(shop.redisson.redis);
  });

  it('holds up no renewal with a blocking command', async () => {
    const shop = await service(Shop, { lockWatchdogTimeout: 3000 });
    const ttl = await shop.work(async () => {
      await shop.redis.blpop('empty', 4);
      return redis.admin.pttl('shop');
    });
    expect(ttl).toBeGreaterThan(0);
  });

  it('is closed with the app, unless it was borrowed', async () => {
    const owning = await start({ providers: [Shop] });
    const borrowing = await start({ providers: [Shop] }, { url: undefined, client: redis.admin });
    const own = owning.get(Shop).redis;
    await own.ping();
    await Promise.all([owning.close(), borrowing.close()]);
    await until(() => own.status === 'end');
    expect(await borrowing.get(Shop).redis.ping()).toBe('PONG');
  });
});
