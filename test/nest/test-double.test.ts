import { describe, expect, it } from '@jest/globals';
import { Inject, Injectable } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import {
  Cached,
  getRedissonToken,
  InjectRedisson,
  Locked,
  LockNotAcquiredError,
  OnOneInstance,
  RedissonClient,
  RedissonHealthIndicator,
  RedissonModule,
} from 'nestjs-redisson';
import { attachFakeRedisson, FakeRedissonClient, RedissonTestingModule } from 'nestjs-redisson/testing';

@Injectable()
class Orders {
  @InjectRedisson('reports') reports!: RedissonClient;
  @Inject(RedissonClient) unnamed!: RedissonClient;
  loads = 0;

  @Locked('order:#{0}')
  async pay(id: number) {
    return `paid ${id}`;
  }

  @Locked('export', { client: 'cache' })
  async export() {}

  @Cached('#{0}', { cache: 'orders', ttl: '1m', client: 'cache' })
  async find(_id: number) {
    return ++this.loads;
  }

  @OnOneInstance()
  async sweep() {
    return 'swept';
  }
}

describe('attachFakeRedisson', () => {
  it('makes every decorator of a plain object work, and returns the fake', async () => {
    const orders = new (class extends Orders {})();
    await expect(orders.pay(1)).rejects.toThrow('attachFakeRedisson');
    const fake = attachFakeRedisson(orders);
    expect([await orders.pay(1), await orders.find(1), await orders.find(1)]).toEqual(['paid 1', 1, 1]);
    expect(fake.taken).toEqual(['order:1']);
    expect(await orders.sweep()).toBe('swept');
    fake.makeBusy('order:1');
    await expect(orders.pay(1)).rejects.toBeInstanceOf(LockNotAcquiredError);
    await expect(new Orders().pay(2)).rejects.toThrow('no Redisson client');
    await fake.close();
  });

  it('takes the fakes to use, and replaces earlier ones', async () => {
    const [orders, fake, cache] = [new Orders(), new FakeRedissonClient(), new FakeRedissonClient()];
    attachFakeRedisson(orders);
    attachFakeRedisson(orders, fake, { cache });
    await Promise.all([orders.pay(1), orders.export()]);
    expect([fake.taken, cache.taken]).toEqual([['order:1'], ['export']]);
  });

  it('refuses a class in place of its object', () => {
    expect(() => attachFakeRedisson(Orders)).toThrow('must be an object');
  });
});

it('RedissonTestingModule has a fake for each name', async () => {
  const app = await Test.createTestingModule({
    imports: [RedissonTestingModule],
    providers: [Orders],
  }).compile();
  const orders = app.get(Orders);
  await Promise.all([orders.pay(1), orders.export()]);
  expect(app.get(FakeRedissonClient).taken).toEqual(['order:1']);
  expect(app.get<FakeRedissonClient>(getRedissonToken('cache')).taken).toEqual(['export']);
  expect(orders.reports).toBeInstanceOf(FakeRedissonClient);
  expect(await app.get(RedissonHealthIndicator).pingCheck('a', { client: 'cache' })).toEqual({
    a: { status: 'up' },
  });
  await app.close();
  await expect(orders.export()).rejects.toMatchObject({ code: 'CLIENT_CLOSED' });
});

it('each client of a real module can be overridden', async () => {
  // The address is not even valid, so a client that was not overridden would stop the start.
  const imports = [undefined, 'cache', 'reports'].map((name) =>
    RedissonModule.forRoot({ name, url: 'none' }),
  );
  const builder = Test.createTestingModule({ imports, providers: [Orders] });
  for (const name of [undefined, 'cache', 'reports'])
    builder.overrideProvider(getRedissonToken(name)).useFactory({ factory: () => new FakeRedissonClient() });
  const app = await (await builder.compile()).init();
  const orders = app.get(Orders);
  await Promise.all([orders.pay(1), orders.export()]);
  expect((orders.unnamed as FakeRedissonClient).taken).toEqual(['order:1']);
  expect(app.get<FakeRedissonClient>(getRedissonToken('cache')).taken).toEqual(['export']);
  await app.close();
});
