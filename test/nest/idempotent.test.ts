// What needs real HTTP on both platforms and both versions of Nest is in test/neighbours.
import { once } from 'node:events';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, it } from '@jest/globals';
import { Controller, HostParam, Injectable, Post, Sse } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { Idempotent } from 'nestjs-redisson';
import { RedissonTestingModule } from 'nestjs-redisson/testing';
import { useApps } from './apps.js';

const { serve, start, track } = useApps();

it('is refused at start-up on anything but an HTTP route, pointing to @Once', async () => {
  @Injectable()
  class Payments {
    @Idempotent()
    async charge() {}
  }
  @Controller()
  class Events {
    @Idempotent()
    async handle() {}
  }
  @Controller()
  class Feed {
    @Sse()
    @Idempotent()
    async follow() {}
  }
  const refuses = async (metadata, title: string) =>
    expect(start(metadata)).rejects.toThrow(`${title} is not one. Use @Once.`);
  await refuses({ providers: [Payments] }, 'Payments.charge');
  await refuses({ providers: [{ provide: 'made', useFactory: () => new Payments() }] }, 'Payments.charge');
  await refuses({ controllers: [Events] }, 'Events.handle');
  await refuses({ controllers: [Feed] }, 'Feed.follow');
});

it('is refused where another decorator has dropped it', async () => {
  const Replacing: MethodDecorator = (_target, _key, descriptor: PropertyDescriptor) => {
    descriptor.value = async () => {};
  };
  @Controller()
  class Orders {
    @Post()
    @Replacing
    @Idempotent()
    async create() {}
  }
  await expect(start({ controllers: [Orders] })).rejects.toThrow(/Orders.create.*Put @Idempotent above it/);
});

it('refuses bad options and places when the class is defined', () => {
  const decorating = (decorator: MethodDecorator) => () => {
    class Orders {
      @decorator
      async create() {}
    }
    return Orders;
  };
  expect(decorating(Idempotent({ ttl: 'soon' as never }))).toThrow(/@Idempotent on Orders.create: ttl/);
  expect(decorating(Idempotent({ caller: 'id' as never }))).toThrow(/caller/);
  expect(decorating(Idempotent({ requierd: false } as never))).toThrow(/requierd/);
  expect(decorating(Idempotent as never)).toThrow(/needs parentheses/);
  expect(() => (Idempotent() as ClassDecorator)(class {})).toThrow(/on each route/);
});

it('works in the test double, on an inherited route', async () => {
  let runs = 0;
  class Base {
    @Post()
    @Idempotent()
    create() {
      return { id: ++runs };
    }
  }
  @Controller()
  class Orders extends Base {}
  const module = await Test.createTestingModule({
    imports: [RedissonTestingModule],
    controllers: [Orders],
  }).compile();
  const app = track(module.createNestApplication());
  await app.listen(0, '127.0.0.1');
  const post = async () =>
    (await fetch(await app.getUrl(), { method: 'POST', headers: { 'idempotency-key': 'a' } })).json();
  expect([await post(), await post()]).toEqual([{ id: 1 }, { id: 1 }]);
});

it('keeps a key apart by the host that its controller is routed by', async () => {
  let runs = 0;
  @Controller({ host: ':tenant.shop.test' })
  class Orders {
    @Post()
    @Idempotent({ caller: () => 1 })
    create(@HostParam('tenant') tenant: string) {
      return `${tenant} ${++runs}`;
    }
  }
  const staticHost = (host: string) => {
    @Controller({ host })
    class Office {
      @Post()
      @Idempotent({ caller: () => 1 })
      create() {
        return `${host} ${++runs}`;
      }
    }
    return Office;
  };
  const { app } = await serve({ controllers: [Orders, staticHost('a.test'), staticHost('b.test')] });
  const url = await app.getUrl();
  const answers: string[] = [];
  for (const host of ['acme.shop.test', 'zeta.shop.test', 'a.test', 'b.test', 'acme.shop.test']) {
    const sent = request(url, { method: 'POST', headers: { host, 'idempotency-key': 'a' } }).end();
    answers.push(await text((await once(sent, 'response'))[0]));
  }
  expect(answers).toEqual(['acme 1', 'zeta 2', 'a.test 3', 'b.test 4', 'acme 1']);
});
