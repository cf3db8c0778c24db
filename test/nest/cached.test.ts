import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { expect, it } from '@jest/globals';
import { ClassSerializerInterceptor, Controller, Get, UseInterceptors } from '@nestjs/common';
import { CacheClear, Cached, CacheEvict, CacheEvictTags, CachePut } from 'nestjs-redisson';
import { Observable, of } from 'rxjs';
import { User } from '../cache/entities.js';
import { ENDLESS, isNear, nearOptions } from '../cache/near-support.js';
import { until } from '../support/until.js';
import { useApps } from './apps.js';

const { redis, service, serve } = useApps();
const PRICES = { cache: 'prices', ttl: '1m' };

/** Two replicas over one table. */
async function startShops() {
  const table = { prices: { 1: 10, 2: 20 } as Record<number, number>, loads: 0 };
  class Shop {
    @Cached('#{0}', PRICES)
    async price(id: number) {
      table.loads++;
      return table.prices[id];
    }
    @Cached('#{0}', { ttl: '1m' })
    async label(id: number) {
      return `item ${id}`;
    }
    @CachePut('#{0.id}', PRICES)
    async save({ id, price }: { id: number; price: number }) {
      table.prices[id] = price;
      if (price < 0) throw new Error('after the write');
      return price;
    }
    @CacheEvict((...ids: number[]) => ids.map(String), PRICES)
    async double(...ids: number[]) {
      for (const id of new Set(ids)) table.prices[id]! *= 2;
      return 'doubled';
    }
    @CacheEvict('#{0}', { cache: 'prices' })
    async remove(id: number) {
      delete table.prices[id];
    }
  }
  return { table, one: await service(Shop), other: await service(Shop) };
}

it('@Cached with `near` serves from memory until a writer in another app has run', async () => {
  const NEAR = { cache: 'prices', ...nearOptions({ lease: ENDLESS }) };
  let row = 10;
  class Shop {
    @Cached('#{0}', NEAR)
    async price(_id: number) {
      return row;
    }
    @CacheEvict('#{0}', NEAR)
    async raise(_id: number) {
      row++;
    }
  }
  const [one, other] = [await service(Shop), await service(Shop)];
  await until(() => isNear({ get: () => one.price(1) }, '1'));
  await other.raise(1);
  expect(await one.price(1)).toBe(11);
});

it('@Cached loads once for all apps, into the entry that getCache reads', async () => {
  const { table, one, other } = await startShops();
  const prices = await Promise.all([one, other, one, other].map((shop) => shop.price(1)));
  expect([prices, table.loads]).toEqual([[10, 10, 10, 10], 1]);
  expect(await one.label(1)).toBe('item 1');
  expect(await redis.client().getCache('prices', { ttl: '1m' }).get('1')).toBe(10);
  expect(await redis.client().getCache('default', { ttl: '1m' }).get('1')).toBe('item 1');
});

it('@CachePut replaces the entry, or empties it when the method throws', async () => {
  const { table, one, other } = await startShops();
  await one.price(1);
  expect(await other.save({ id: 1, price: 11 })).toBe(11);
  expect([await one.price(1), table.loads]).toEqual([11, 1]);
  await expect(other.save({ id: 1, price: -1 })).rejects.toThrow('after the write');
  expect([await one.price(1), table.loads]).toEqual([-1, 2]);
});

it('@CacheEvict empties its entries, named in any order', async () => {
  const { one, other } = await startShops();
  await Promise.all([one.price(1), one.price(2)]);
  expect(await Promise.all([one.double(1, 2), other.double(2, 1, 2)])).toEqual(['doubled', 'doubled']);
  expect([await one.price(1), await one.price(2)]).toEqual([40, 80]);
  await other.remove(1);
  expect([await one.price(1), await one.price(2)]).toEqual([undefined, 80]);
});

it('@CacheEvict runs a method that names no entry', async () => {
  expect(await (await startShops()).one.double()).toBe('doubled');
});

it('a write with a bad placeholder does not touch the table', async () => {
  const { table, one } = await startShops();
  await expect(one.save({ price: 5 } as never)).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
  expect(table.prices).toEqual({ 1: 10, 2: 20 });
});

it('an Observable cannot be cached', () => {
  expect(() => {
    class Feed {
      @(Cached('a', PRICES) as MethodDecorator)
      read(): Observable<number> {
        return of(1);
      }
    }
    return Feed;
  }).toThrow('Return a Promise');
});

it('takes a ttl function, a version, staleIfError and refreshAhead', async () => {
  const OPTIONS = {
    cache: 'stock',
    ttl: (row: { ttl: number }) => row.ttl,
    version: 2,
    staleIfError: '1h',
    refreshAhead: '1m',
  };
  let row: { ttl: number } | undefined;
  class Stock {
    @Cached('#{0}', OPTIONS)
    async find(_id: number) {
      if (row === undefined) throw new Error('The database is down');
      return row;
    }
    @CachePut('#{0}', OPTIONS)
    async save(_id: number, ttl: number) {
      return { ttl };
    }
    @CacheEvict('#{0}', { cache: 'stock', refreshAhead: '1m' })
    async remove(_id: number) {}
  }
  const stock = await service(Stock);
  const cache = redis.client().getCache('stock', { ttl: '1m', version: 2 });
  await stock.save(1, 20);
  await until(async () => (await cache.get(1)) === undefined);
  expect(await stock.find(1)).toEqual({ ttl: 20 });
  await stock.remove(1);
  await expect(stock.find(1)).rejects.toThrow('down');

  await stock.save(1, 600_000);
  await redis.admin.pexpire(cache.redisKey(1), 3_600_000 + 50_000);
  row = { ttl: 700_000 };
  expect(await stock.find(1)).toEqual({ ttl: 600_000 });
  await until(async () => (await stock.find(1)).ttl === 700_000);
});

it('stores no result under a key that the arguments no longer make', async () => {
  let whileLoading = () => {};
  class Catalogue {
    @Cached('page:#{0.page}', { cache: 'pages', ttl: '1h', refreshAhead: '1m' })
    async list(filter: { page: number }) {
      await Promise.resolve(whileLoading());
      return filter.page;
    }
  }
  const catalogue = await service(Catalogue);
  const cache = redis.client().getCache('pages', { ttl: '1h' });
  const filter = { page: 1 };
  const early = catalogue.list(filter);
  filter.page = 9;
  await early;
  expect(await catalogue.list({ page: 1 })).toBe(1);

  await redis.admin.pexpire(cache.redisKey('page:1'), 50_000);
  const refreshes: object[] = [];
  const listener = (event) => void refreshes.push(event);
  subscribe('nestjs-redisson:cache-refresh', listener);
  filter.page = 1;
  whileLoading = () => {
    filter.page++;
  };
  expect(await catalogue.list(filter)).toBe(1);
  await until(() => refreshes.length > 0);
  unsubscribe('nestjs-redisson:cache-refresh', listener);
  expect(await cache.get('page:1')).toBe(1);
});

it('tags and @CacheClear empty the pages of a list', async () => {
  const LISTS = { cache: 'lists', ttl: '1m' };
  let version = 0;
  class Catalogue {
    @Cached('list:#{0}:#{1}', { ...LISTS, tags: ['shop:#{0}'] })
    async page(_shop: string, _page: number) {
      return version;
    }
    @CachePut('list:#{0}:1', { ...LISTS, tags: (shop: string) => `shop:${shop}` })
    async warm(_shop: string) {
      return version;
    }
    @CacheEvict(() => 'list:*', LISTS)
    async starred() {
      version++;
    }
    @CacheEvictTags('shop:#{0}', { cache: 'lists' })
    async add(_shop: string) {
      return ++version;
    }
    @CacheClear(LISTS)
    async reset() {
      return ++version;
    }
  }
  const [one, other] = [await service(Catalogue), await service(Catalogue)];
  const pages = () => Promise.all([one.page('a', 1), one.page('a', 2), one.page('b', 1)]);
  await pages();
  await other.starred();
  expect(await pages()).toEqual([0, 0, 0]);
  expect(redis.logs).toEqual([expect.stringMatching(/"list:\*".*@CacheEvictTags.*@CacheClear/)]);
  expect([await other.add('a'), await pages()]).toEqual([2, [2, 2, 0]]);
  expect([await other.warm('b'), await other.add('a'), await pages()]).toEqual([2, 3, [3, 3, 2]]);
  expect([await other.reset(), await pages()]).toEqual([4, [4, 4, 4]]);
});

it('an excluded field never reaches an HTTP response, with `type` or without', async () => {
  let loads = 0;
  @Controller()
  @UseInterceptors(ClassSerializerInterceptor)
  class Users {
    @Get('typed')
    @Cached('typed', { ...PRICES, type: User })
    async typed() {
      loads++;
      return [new User()];
    }
    @Get('untyped')
    @Cached('untyped', PRICES)
    async untyped() {
      loads++;
      return [new User()];
    }
  }
  const { get } = await serve({ controllers: [Users] });
  for (const path of ['/typed', '/typed', '/untyped', '/untyped']) {
    expect(await (await get(path)).json()).toEqual([
      { id: 7, joined: '1970-01-01T00:00:00.000Z', addresses: [{ city: 'Lyon' }] },
    ]);
  }
  expect(loads).toBe(2);
  expect(redis.logs).toEqual([]);
});
