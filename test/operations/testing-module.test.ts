import { Socket } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { afterEach, beforeEach, describe, expect, jest, test } from '@jest/globals';
import { Injectable, Module } from '@nestjs/common';
import { Test, type TestingModule } from '@nestjs/testing';
import type { Redis } from 'ioredis';
import {
  Cached,
  CacheEvict,
  CachePut,
  currentHold,
  InjectRedis,
  Locked,
  OnOneInstance,
  RateLimited,
  ReadLocked,
  RedissonClient,
  RedissonHealthIndicator,
  RedissonModule,
} from 'nestjs-redisson';
import { FakeRedissonClient, RedissonTestingModule } from 'nestjs-redisson/testing';
import { deferred } from '../support/until.js';

const PRICES = { cache: 'prices', ttl: '1m' };

@Injectable()
class Shop {
  loads = 0;

  constructor(
    readonly redisson: RedissonClient,
    @InjectRedis() readonly redis: Redis,
  ) {}

  @Locked('order:#{0}', { fenced: true })
  async pay(_id: number, work: () => unknown = currentHold) {
    return work();
  }

  @ReadLocked('order:#{0}')
  async view(_id: number, work: () => unknown) {
    return work();
  }

  @RateLimited(1, { waitTime: 0 })
  async render(work: () => unknown = () => 'rendered') {
    return work();
  }

  @RateLimited(1, { per: '1m', key: 'search' })
  async search() {}

  @OnOneInstance()
  async sweep() {
    return currentHold()?.name;
  }

  @Cached('#{0}', PRICES)
  async price(_id: number) {
    return ++this.loads;
  }

  @CachePut('#{0}', PRICES)
  async reprice(_id: number, price: number) {
    return price;
  }

  @CacheEvict('#{0}', PRICES)
  async drop(_id: number) {}
}

@Module({ imports: [RedissonModule.forRoot({ url: 'redis://redis.invalid' })], providers: [Shop] })
class AppModule {}

const setups = {
  RedissonTestingModule: () =>
    Test.createTestingModule({ imports: [RedissonTestingModule], providers: [Shop] }),
  'an AppModule with the client overridden': () =>
    Test.createTestingModule({ imports: [AppModule] })
      .overrideProvider(RedissonClient)
      .useValue(new FakeRedissonClient()),
};

describe.each(Object.keys(setups))('%s', (setup) => {
  let app: TestingModule, shop: Shop, fake: FakeRedissonClient, connect;
  const rejection = (call) =>
    call.then(
      () => 'no error',
      ({ code }) => code,
    );

  beforeEach(async () => {
    connect = jest.spyOn(Socket.prototype, 'connect').mockImplementation(() => {
      throw new Error('A socket was opened');
    });
    jest.spyOn(console, 'warn').mockImplementation(() => {});
    app = await (await setups[setup]().compile()).init();
    [shop, fake] = [app.get(Shop), app.get(RedissonClient)];
  });
  afterEach(async () => {
    jest.useRealTimers();
    await app.close();
    const sockets = connect.mock.calls.length;
    jest.restoreAllMocks();
    if (sockets > 0) throw new Error('A socket was opened');
  });

  test('runs every decorator, and records the keys', async () => {
    expect(await shop.pay(1)).toMatchObject({ name: 'order:1', fencingToken: expect.any(Number) });
    expect(await shop.view(2, () => fake.held)).toEqual(['order:2']);
    await shop.render();
    await shop.search();
    await shop.search();
    expect(await shop.sweep()).toBe('Shop.sweep');

    expect(fake.taken).toEqual(['order:1', 'order:2', 'Shop.render', 'search', 'search', 'Shop.sweep']);
    expect(await app.get(RedissonHealthIndicator).pingCheck()).toEqual({ redisson: { status: 'up' } });
  });

  test('caches, until reset', async () => {
    expect([await shop.price(1), await shop.price(1)]).toEqual([1, 1]);
    await shop.reprice(1, 50);
    expect(await fake.getCache('prices', { ttl: '1m' }).get(1)).toBe(50);
    await shop.drop(1);
    expect(await shop.price(1)).toBe(2);
    fake.reset();
    expect(await shop.price(1)).toBe(3);
  });

  test('refuses a busy key without waiting, until it is restored', async () => {
    await shop.sweep();
    for (const name of ['order:1', 'Shop.render', 'search', 'Shop.sweep']) fake.makeBusy(name);

    const codes = await Promise.all([shop.pay(1), shop.render(), shop.search()].map(rejection));
    expect(codes).toEqual(['LOCK_NOT_ACQUIRED', 'LIMIT_EXCEEDED', 'LIMIT_EXCEEDED']);
    expect(await shop.sweep()).toBeUndefined();
    expect(await fake.getMultiLock('order:0', 'order:1').tryLock()).toBeNull();
    expect([await fake.getLock('order:1').isLocked(), fake.held]).toEqual([true, []]);

    fake.restore('Shop.sweep');
    expect(await shop.sweep()).toBe('Shop.sweep');
  });

  test('loses a hold during the work, or as it begins', async () => {
    const aborted: boolean[] = [];
    const note = () => aborted.push(currentHold()!.signal.aborted);
    const during = shop.pay(1, () => [note(), fake.makeLost('order:1'), note()]);

    expect(await rejection(during)).toBe('LOCK_LOST');
    expect(await rejection(shop.pay(1, note))).toBe('LOCK_LOST');
    fake.restore('order:1');
    await shop.pay(1, note);
    expect(aborted).toEqual([false, true, true, false]);
  });

  test('keeps callers apart, and re-enters as the real client does', async () => {
    const gate = deferred();
    const steps: string[] = [];
    const first = shop.pay(1, () => shop.render(() => gate.promise.then(() => steps.push('first'))));
    const second = shop.view(1, () => steps.push('second'));
    await nextTurn();
    expect(await rejection(shop.render())).toBe('LIMIT_EXCEEDED');
    gate.resolve();
    await Promise.all([first, second]);

    expect(steps).toEqual(['first', 'second']);
    expect(await shop.pay(1, () => shop.pay(1, () => 'inner'))).toBe('inner');
    expect(await rejection(shop.view(1, () => shop.pay(1)))).toBe('LOCK_UPGRADE');
  });

  test('keeps no timer running for a leader, and shuts down without a warning', async () => {
    const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout').length;
    const before = timers();
    await shop.sweep();
    expect(timers()).toBeLessThanOrEqual(before);
    await fake.close();
    expect(console.warn).not.toHaveBeenCalled();
  });

  test('keeps a hold under fake timers', async () => {
    jest.useFakeTimers();
    const hold = await shop.redisson.getLock('slow').lock();
    jest.advanceTimersByTime(3_600_000);
    expect(hold.held).toBe(true);
    await hold.release();
  });

  test('says what it does not support', async () => {
    await expect(shop.redisson.inspect('s')).rejects.toThrow('does not support inspect()');
    await expect(shop.redisson.listLocks()).rejects.toThrow('does not support listLocks()');
    await expect(shop.redis.get('key')).rejects.toThrow('does not support the Redis command GET');
  });
});
