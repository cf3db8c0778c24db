import 'reflect-metadata';
import { describe, expect, jest, test } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { RateLimited, RedissonModule } from 'nestjs-redisson';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { callEverything, everyCall, failureOf, holdKinds, untilFree, SHORT_WAIT } from './primitives.js';
import { timed, waiting } from './watch.js';

const commandTimeout = 1500;
// Less than a second time-out would add.
const IN_TIME = commandTimeout + 1200;
const unavailable = { code: 'REDIS_UNAVAILABLE' };

const env = useRedis('standalone');

describe.each([
  { state: 'down', fault: 'refuse' as const },
  { state: 'silent', fault: 'silence' as const },
])('while Redis is $state', ({ fault }) => {
  async function connected() {
    const proxy = await env.proxy();
    const client = env.client({ url: proxy.url, commandTimeout });
    await client.connect();
    return { proxy, client };
  }

  test('every call fails in time as unavailable, and none runs on recovery', async () => {
    const { proxy, client } = await connected();
    proxy[fault]();
    const { result, took } = await timed(() => callEverything(client, 'during', SHORT_WAIT));
    expect(result).toEqual(everyCall('REDIS_UNAVAILABLE'));
    expect(took).toBeLessThan(IN_TIME);

    proxy.requests.length = 0;
    proxy.heal();
    await until(() => client.ping().then(() => true));
    expect(await callEverything(client, 'after')).toEqual(everyCall('ok'));
    await client.close();
    const backlog = proxy.requests.filter(({ args }) => args.slice(1).join().includes('during'));
    expect(
      backlog.map(({ script }) => script).filter((script) => !/revoke|release|leave/.test(script!)),
    ).toEqual([]);
  });

  test('callers who queue behind one another fail together, not one time-out after another', async () => {
    const { proxy, client } = await connected();
    proxy[fault]();
    const queue = () => Array.from({ length: 20 }, () => failureOf(client.getLock('queued').lock()));
    const { result, took } = await timed(() => Promise.all(queue()));
    expect(new Set(result.map(({ code }) => code))).toEqual(new Set(['REDIS_UNAVAILABLE']));
    expect(took).toBeLessThan(IN_TIME);
  });

  test('those already waiting hear of the outage, even if their waitTime ends during it', async () => {
    const { proxy, client } = await connected();
    const other = env.client();
    const waiters = await Promise.all(
      holdKinds.flatMap(({ open, rival }) =>
        [1500, Infinity].map(async (waitTime) => {
          const name = env.name();
          await rival(other, name).lock();
          return waiting(name, () => open(client, name).lock({ waitTime }));
        }),
      ),
    );
    proxy[fault]();
    for (const { outcome } of waiters) await expect(outcome).rejects.toMatchObject(unavailable);
  });

  test('a release fails as unavailable, and is made up for on recovery', async () => {
    const { proxy, client } = await connected();
    const holds = await Promise.all(holdKinds.map(({ kind, open }) => open(client, kind).lock()));
    proxy[fault]();
    for (const failure of holds.map((hold) => failureOf(hold.release()))) {
      expect(await failure).toMatchObject(unavailable);
    }
    proxy.heal();
    const other = env.client();
    for (const { kind, rival } of holdKinds) await untilFree(rival(other, kind));
  });

  test('cache reads go to the loader, and writes fail before they touch the database', async () => {
    const { proxy, client } = await connected();
    const cache = client.getCache('products', { ttl: '1m' });
    await cache.putAfter('key', () => 'cached');
    proxy[fault]();
    const write = jest.fn();
    const { result, took } = await timed(() =>
      Promise.all([
        cache.getOrLoad('key', () => 'loaded'),
        cache.get('key'),
        failureOf(cache.putAfter('key', write)),
        failureOf(cache.evictAfter('key', write)),
        failureOf(cache.clear()),
      ]),
    );
    expect(result).toMatchObject(['loaded', undefined, unavailable, unavailable, unavailable]);
    expect(took).toBeLessThan(IN_TIME);
    expect(write).not.toHaveBeenCalled();
  });

  test('@RateLimited lets calls through only where it was told to', async () => {
    @Injectable()
    class Gates {
      @RateLimited(1)
      async closed() {}

      @RateLimited(1, { failOpen: true })
      async open() {
        return 'ran';
      }

      @RateLimited(1, { per: '1h', failOpen: true })
      async openPerHour() {
        return 'ran';
      }
    }
    const proxy = await env.proxy();
    const logger = { warn: jest.fn(), error: jest.fn() };
    const imports = [RedissonModule.forRoot({ url: proxy.url, commandTimeout, logger })];
    const app = await (await Test.createTestingModule({ imports, providers: [Gates] }).compile()).init();
    try {
      const gates = app.get(Gates);
      proxy[fault]();
      const outcomes = await Promise.all([failureOf(gates.closed()), gates.open(), gates.openPerHour()]);
      expect(outcomes).toMatchObject([unavailable, 'ran', 'ran']);
      expect(logger.warn).toHaveBeenCalledWith(expect.stringContaining('without its limit'));
    } finally {
      proxy.heal();
      await app.close();
    }
  });

  test('a process neither crashes nor leaves a rejection unhandled, and can still exit by itself', async () => {
    const proxy = await env.proxy();
    const worker = await env.spawn('faults/jobs.js', {
      url: proxy.url,
      commandTimeout,
      lockWatchdogTimeout: 2000,
    });
    await worker.run('startBackgroundWork', env.name());
    await worker.event('elected');

    proxy[fault]();
    expect(await worker.run('tryEverything', 'during')).toEqual(everyCall('REDIS_UNAVAILABLE'));
    await worker.event('lost');
    expect(await worker.event('waiter failed')).toBe('REDIS_UNAVAILABLE');

    proxy.heal();
    await worker.event('elected');
    proxy[fault]();
    expect(await worker.close()).toBe(0);
    expect(worker.stderr).toBe('');
  });
});

test('a client made while the server is gone names the cause, and works once the server is there', async () => {
  await env.topology.kill();
  const client = env.client({ commandTimeout });
  const failure = await failureOf(client.connect());
  await env.topology.restart();
  expect(failure).toMatchObject({ ...unavailable, message: expect.stringContaining('ECONNREFUSED') });
  await client.connect();
  expect(await callEverything(client, 'after')).toEqual(everyCall('ok'));
});
