import { describe, expect, it } from '@jest/globals';
import { applyDecorators, Controller, Injectable, Post, Scope } from '@nestjs/common';
import { Cron, ScheduleModule } from '@nestjs/schedule';
import { Test } from '@nestjs/testing';
import {
  Cached,
  CacheEvict,
  Idempotent,
  Locked,
  Once,
  OncePerTick,
  OnOneInstance,
  RateLimited,
  ReadLocked,
  RedissonModule,
} from 'nestjs-redisson';
import { RedissonTestingModule } from 'nestjs-redisson/testing';
import { useRedis } from '../support/use-redis.js';
import { useApps } from './apps.js';

const { start, service, track } = useApps();
const evicting = useRedis('standalone', {
  args: ['--maxmemory', '1gb', '--maxmemory-policy', 'volatile-lru'],
});

function shopWith(...decorators: MethodDecorator[]) {
  class Shop {
    @applyDecorators(...decorators)
    async buy() {
      return 'sold';
    }
  }
  return Shop;
}

const refusalOf = (context: string) => ({
  code: 'REDIS_UNAVAILABLE',
  message: expect.stringMatching(
    `^${context} cannot work on this server. Redis is set to evict keys.*noeviction.*allowEviction: true`,
  ),
  detail: expect.stringMatching(/cannot safely keep locks: it evicts keys.*volatile-lru/),
});

describe('an app on a server that evicts', () => {
  it.each<[string, () => MethodDecorator[]]>([
    ['Locked', () => [Locked('stock')]],
    ['ReadLocked', () => [ReadLocked('stock')]],
    ['Once', () => [Once('order', { ttl: '1m' })]],
    ['OnOneInstance', () => [OnOneInstance()]],
    ['OncePerTick', () => [OncePerTick(), Cron('0 0 1 1 *')]],
    ['RateLimited', () => [RateLimited(3)]],
  ])('does not start with @%s', async (name, decorators) => {
    const app = { imports: [ScheduleModule.forRoot()], providers: [shopWith(...decorators())] };
    await expect(start(app, evicting.options)).rejects.toMatchObject(refusalOf(`@${name} on Shop.buy`));
  });

  it('does not start with a request-scoped provider that inherits a lock, or one from a factory', async () => {
    const Shop = shopWith(Locked('stock'));
    @Injectable({ scope: Scope.REQUEST })
    class Branch extends Shop {}
    for (const provider of [Branch, { provide: 'shop', useFactory: () => new Shop() }]) {
      await expect(start({ providers: [provider] }, evicting.options)).rejects.toMatchObject(
        refusalOf('@Locked on Shop.buy'),
      );
    }
  });

  it('does not start with @Idempotent', async () => {
    @Controller()
    class Orders {
      @Post() @Idempotent() create() {}
    }
    await expect(start({ controllers: [Orders] }, evicting.options)).rejects.toMatchObject(
      refusalOf('@Idempotent on Orders.create'),
    );
  });

  it('caches, evicts and limits rates', async () => {
    const cached = { cache: 'prices', ttl: '1m' } as const;
    for (const decorator of [
      Cached('a', cached),
      CacheEvict('a', { cache: 'prices' }),
      RateLimited(3, { per: '1m' }),
    ])
      expect(await (await service(shopWith(decorator), evicting.options)).buy()).toBe('sold');
  });

  it('locks with allowEviction', async () => {
    const shop = await service(shopWith(Locked('stock')), { ...evicting.options, allowEviction: true });
    expect(await shop.buy()).toBe('sold');
  });

  it('checks the client that the decorator names', async () => {
    const imports = [RedissonModule.forRoot({ name: 'cache', ...evicting.options })];
    await start({ imports, providers: [shopWith(Locked('stock'))] });
    await expect(
      start({ imports, providers: [shopWith(Locked('stock', { client: 'cache' }))] }),
    ).rejects.toMatchObject(refusalOf('@Locked on Shop.buy'));
  });

  it('asks no server under the test double', async () => {
    const Shop = shopWith(Locked('stock'));
    const module = Test.createTestingModule({ imports: [RedissonTestingModule], providers: [Shop] });
    const app = await track(await module.compile()).init();
    expect(await app.get(Shop).buy()).toBe('sold');
  });
});
