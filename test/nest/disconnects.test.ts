import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { request } from 'node:http';
import { afterEach, beforeEach, describe, expect, it } from '@jest/globals';
import { Controller, type MiddlewareConsumer, Module, Post, Res, UseGuards } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import { detached, Locked, RedissonClient, type RedissonOptions, unitOfWork } from 'nestjs-redisson';
import { deferred, until } from '../support/until.js';
import { useApps } from './apps.js';
import { FastifyAdapter } from './fastify.js';

const { redis, serve } = useApps();
const POST = { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{"count":1}' };

let waits: number;
const countWait = () => waits++;
beforeEach(() => {
  waits = 0;
  subscribe('nestjs-redisson:wait', countWait);
});
afterEach(() => void unsubscribe('nestjs-redisson:wait', countWait));

type Job = (client: RedissonClient, closed: Promise<unknown>) => Promise<unknown>;

describe.each([
  ['Express', ExpressAdapter],
  ['Fastify', FastifyAdapter],
])('abortOnDisconnect on %s', (_, Adapter) => {
  /** Each request runs `job` in the place that its path names. */
  async function serveJob(job: Job, options: RedissonOptions = { abortOnDisconnect: true }) {
    const outcomes: unknown[] = [];
    const started = deferred();
    let closes = 0;
    const run = async (response) => {
      started.resolve();
      const closed = once(response.raw ?? response, 'close').then(() => closes++);
      outcomes.push(await job(client, closed).catch((error) => error.getStatus?.() ?? error));
      return true;
    };

    @Controller()
    class Shop {
      @Post('handler')
      handler(@Res({ passthrough: true }) response: object) {
        return run(response);
      }
      @Post('background')
      background(@Res({ passthrough: true }) response: object) {
        void run(response);
      }
      @Post('guard')
      @UseGuards({ canActivate: (context) => run(context.switchToHttp().getResponse()) })
      guard() {}
      @Post('middleware')
      middleware() {}
      @Post('buy')
      @Locked('busy')
      async buy() {
        outcomes.push('bought');
      }
    }
    @Module({ controllers: [Shop] })
    class ShopModule {
      configure(consumer: MiddlewareConsumer) {
        consumer.apply((_, response) => run(response)).forRoutes('middleware');
      }
    }

    const { app, get } = await serve({ imports: [ShopModule] }, options, new Adapter());
    const client = app.get(RedissonClient);
    const url = await app.getUrl();
    const patience = new AbortController();
    return {
      outcomes,
      started: started.promise,
      rival: await redis.client().getLock('busy').lock(),
      ask: (path: string) => get(path, POST),
      askImpatiently: (path: string) =>
        void request(url + path, { ...POST, agent: false, signal: patience.signal })
          .on('error', () => {})
          .end(POST.body),
      hangUp: () => patience.abort(),
      closed: () => until(() => closes),
    };
  }
  const buy: Job = (client) => client.getLock('busy').withLock(() => 'bought');

  it('runs no purchase whose caller gave up waiting, and serves the caller behind them', async () => {
    const shop = await serveJob(buy);
    let refusals = 0;
    const countRefusal = () => refusals++;
    subscribe('nestjs-redisson:refused', countRefusal);
    for (let caller = 0; caller < 3; caller++) shop.askImpatiently('/buy');
    await until(() => waits === 3);
    const patient = shop.ask('/buy');
    shop.hangUp();
    await until(() => refusals === 3).finally(() => unsubscribe('nestjs-redisson:refused', countRefusal));
    await shop.rival.release();
    expect((await patient).status).toBe(201);
    expect([shop.outcomes, redis.logs]).toEqual([['bought'], []]);
  });

  it.each<[string, string, Job]>([
    ['a lock', '/guard', buy],
    ['a lock', '/middleware', buy],
    [
      'a lock with a signal of its own',
      '/handler',
      (client) => client.getLock('busy').lock({ signal: new AbortController().signal }),
    ],
    ['a semaphore', '/handler', (client) => client.getSemaphore('none').acquire()],
    [
      'a limiter',
      '/handler',
      async (client) => {
        const limiter = client.getRateLimiter('hourly', { rate: 1, per: '1h' });
        await limiter.acquire();
        await limiter.acquire();
      },
    ],
  ])('ends a wait for %s in %s', async (_, path, job) => {
    const shop = await serveJob(job);
    shop.askImpatiently(path);
    await until(() => waits === 1);
    shop.hangUp();
    expect(await until(() => shop.outcomes[0])).toBe(499);
  });

  it("ends a wait for a cache load that serves this request's read too", async () => {
    const loading = deferred();
    const load = () => (loading.resolve(), new Promise(() => {}));
    const shop = await serveJob((client) => {
      const cache = client.getCache('products', { ttl: '1m', waitTime: '1h' });
      return Promise.race([cache.getOrLoad('a', load), cache.getOrLoad('a', load)]);
    });
    shop.askImpatiently('/handler');
    await loading.promise;
    shop.hangUp();
    expect(await until(() => shop.outcomes[0])).toBe(499);
  });

  it.each([
    ['busy', 499],
    ['free', 'bought'],
  ])('after the caller has gone, a call for a %s lock gives %s', async (name, outcome) => {
    const shop = await serveJob((client, closed) =>
      closed.then(() => client.getLock(name).withLock(() => 'bought')),
    );
    shop.askImpatiently('/handler');
    await shop.started;
    shop.hangUp();
    expect(await until(() => shop.outcomes[0])).toBe(outcome);
  });

  it.each<[string, string, Job, RedissonOptions?]>([
    [
      'inside a hold',
      '/handler',
      (client, closed) => client.getLock('outer').withLock(() => buy(client, closed)),
      undefined,
    ],
    [
      'inside a unit of work',
      '/handler',
      (client, closed) => unitOfWork(() => buy(client, closed)),
      undefined,
    ],
    ['that is detached', '/handler', (client, closed) => detached(() => buy(client, closed)), undefined],
    ['that outlives a request which was answered', '/background', buy, undefined],
    ['when the option is off', '/handler', buy, {}],
  ])('leaves a wait %s', async (_, path, job, options) => {
    const shop = await serveJob(job, options);
    if (path === '/background') await shop.ask(path);
    else shop.askImpatiently(path);
    await until(() => waits === 1);
    shop.hangUp();
    await shop.closed();
    await shop.rival.release();
    expect(await until(() => shop.outcomes[0])).toBe('bought');
  });
});

it('abortOnDisconnect works on Fastify without middleware support', async () => {
  @Controller()
  class Shop {
    @Post()
    @Locked('busy')
    async buy() {}
  }
  const { app } = await serve(
    { controllers: [Shop] },
    { abortOnDisconnect: true },
    new FastifyAdapter({ skipMiddie: true }),
  );
  const client = redis.client();
  await client.getLock('busy').lock();
  const caller = request(await app.getUrl(), { ...POST, agent: false })
    .on('error', () => {})
    .end(POST.body);
  await until(async () => (await client.inspect('busy')).waiting === 1);
  caller.destroy();
  await until(async () => (await client.inspect('busy')).waiting === 0);
  expect(waits).toBe(1);
});
