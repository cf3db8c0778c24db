import { expect, it, jest } from '@jest/globals';
import { Controller, Get, Param } from '@nestjs/common';
import { Locked, Once, RedissonClient } from 'nestjs-redisson';
import { attachFakeRedisson } from 'nestjs-redisson/testing';
import { Observable, of } from 'rxjs';
import { useApps } from '../nest/apps.js';
import { deferred } from '../support/until.js';

const { redis, decorated, serve } = useApps();

it('runs once for each key over all apps, beside a lock of the same key', async () => {
  const decorators = () => [Once('stripe:#{0.id}', { ttl: '3d' }), Locked('stripe:#{0.id}')];
  const apps = [await decorated(...decorators()), await decorated(...decorators())];
  let runs = 0;
  const deliver = (id: string) => Promise.all(apps.map((run) => run({ id }, () => ++runs)));
  expect([await deliver('a'), await deliver('b'), await deliver('a')]).toEqual([
    [1, 1],
    [2, 2],
    [1, 1],
  ]);
});

it.each([undefined, 'hooks'])('shares its records with getOnce(), under the name %s', async (name) => {
  const run = await decorated(Once((id: number) => `event:${id}`, { ttl: '1h', name }));
  await run(7, () => 'first');
  expect(
    await redis
      .client()
      .getOnce(name ?? 'default', { ttl: '1h' })
      .forget('event:7'),
  ).toBe(true);
  expect(await run(7, () => 'second')).toBe('second');
});

it('answers 409 to a duplicate that will not wait, and the result afterwards', async () => {
  const [entered, end] = [deferred(), deferred<string>()];
  @Controller()
  class Hooks {
    @Get(':id')
    @Once('hook:#{0}', { ttl: '1h', waitTime: 0 })
    async handle(@Param('id') _id: string) {
      entered.resolve();
      return end.promise;
    }
  }
  const { app, get } = await serve({ controllers: [Hooks] });
  const first = get('/7');
  await entered.promise;
  expect((await get('/7')).status).toBe(409);
  expect(await app.get(RedissonClient).listLocks()).toEqual([]);
  end.resolve('done');
  expect([await (await first).text(), await (await get('/7')).text()]).toEqual(['done', 'done']);
});

it('works in the test double, which reset() empties', async () => {
  const work = jest.fn();
  class Hooks {
    @Once('hook:#{0}', { ttl: '1h' })
    async handle(_id: number) {
      work();
    }
  }
  const hooks = new Hooks();
  const fake = attachFakeRedisson(hooks);
  await Promise.all([hooks.handle(1), hooks.handle(1)]);
  fake.reset();
  await hooks.handle(1);
  expect(work).toHaveBeenCalledTimes(2);
});

it('refuses a missing key or ttl, and an Observable', async () => {
  await expect(decorated(Once('key', {} as never))).rejects.toThrow(/@Once on Service.run: ttl must be/);
  await expect(decorated(Once(undefined as never, { ttl: 1 }))).rejects.toThrow(
    /@Once on Service.run: .*key/,
  );
  expect(() => {
    class Feed {
      @Once('key', { ttl: 1 })
      read(): Observable<number> {
        return of(1);
      }
    }
    return Feed;
  }).toThrow(/An Observable cannot be stored/);
});
