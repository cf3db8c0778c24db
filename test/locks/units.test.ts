import { setImmediate as tick, setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { DeadlockError, detached, LockLostError, unitOfWork } from 'nestjs-redisson';
import { deferred, until } from '../support/until.js';
import { blocked, freezeUntil, range } from './helpers.js';
import { useRedis } from './use-redis.js';

const redis = useRedis('standalone');
const nothing = () => {};

test.each(['one client', 'two clients'])(
  'a deadlock over kept locks in %s is seen, and broken',
  async (setup) => {
    const first = redis.client({ onDeadlock: 'reject' });
    const clients = [first, setup === 'one client' ? first : redis.client({ onDeadlock: 'reject' })];
    const taken = [deferred(), deferred()];
    const units = clients.map((client, index) =>
      unitOfWork(async () => {
        await Promise.all(range(300).map((key) => client.getCache('c', { ttl: '1m' }).evict(key)));
        await client.getLock(`${index}`).withLock(nothing);
        taken[index]!.resolve();
        await taken[1 - index]!.promise;
        await client.getLock(`${1 - index}`).withLock(nothing);
      }).catch((error: unknown) => error),
    );
    await until(async () => (await first.listLocks()).filter(({ waiting }) => waiting === 1).length === 2);
    const report = await until(async () => (await redis.admin.hvals('nestjs-redisson:waits'))[0]);
    expect(report.length).toBeLessThan(5000);
    expect(await first.inspect('0')).toMatchObject({ mode: 'write', holders: [{ pid: process.pid }] });
    expect((await Promise.all(units)).filter(Boolean)).toEqual([expect.any(DeadlockError)]);
  },
);

test('a unit that waits for a holder without a transaction names the pool, and one behind a unit does not', async () => {
  const [stalled, busy] = [redis.client(), redis.client()];
  const outside = await stalled.getLock('stalled').lock();
  await unitOfWork(async () => {
    await busy.getLock('busy').withLock(nothing);
    const wait = (lock) => detached(() => unitOfWork(() => lock.tryLock({ waitTime: 3500 })));
    await Promise.all([wait(stalled.getLock('stalled')), wait(busy.getLock('busy'))]);
  });
  await outside.release();
  expect(redis.logs).toEqual([expect.stringMatching(/"stalled".*connection pool/)]);
});

test('an outage after the commit delays the unit, but does not fail it', async () => {
  const proxy = await redis.proxy();
  const client = redis.client({ url: proxy.url, commandTimeout: 1500 });
  const cache = client.getCache('prices', { ttl: '1m' });
  const committed = await unitOfWork(async ({ confirm }) => {
    await client.getLock('a').withLock(() => cache.evict('a'));
    proxy.refuse();
    await confirm();
    return true;
  });
  proxy.heal();
  expect(committed).toBe(true);
  await until(async () => (await redis.keys()).length === 0);
});

test('a unit with a kept lock may take more while its client shuts down', async () => {
  const client = redis.client({ shutdownTimeout: '30s' });
  const theirs = await redis.client().getLock('b').lock();
  const both = () =>
    client
      .getLock('a')
      .withLock(nothing)
      .then(() => client.getLock('b').withLock(() => 'done'));
  const unit = await blocked('b', () => unitOfWork(both));
  const closed = client.close();
  await theirs.release();
  expect(await unit.result).toBe('done');
  await closed;
});

test('the commands of a unit grow in proportion to its keys', async () => {
  const proxy = await redis.proxy();
  const client = redis.client({ url: proxy.url, commandTimeout: '30s', lockWatchdogTimeout: '10m' });
  const cache = client.getCache('prices', { ttl: '1m' });
  const cost = async (keys: number) => {
    proxy.requests.length = 0;
    await unitOfWork(async ({ confirm }) => {
      for (const key of range(keys)) await cache.evict(key);
      await confirm();
    });
    return proxy.requests.reduce((bytes, request) => bytes + request.bytes.length, 0);
  };
  await cost(1);
  expect((await cost(1000)) / (await cost(100))).toBeLessThan(11);
});

test('units that confirm and commit without a pause let another process have the lock', async () => {
  const lock = redis.client().getLock('a');
  let [passed, done] = [0, false];
  const loop = async () => {
    while (!done) await unitOfWork(({ confirm }) => lock.withLock(() => passed++).then(confirm));
  };
  const loops = Promise.all(range(3).map(loop));
  await until(() => passed > 10);
  const theirs = redis.client().getLock('a');
  expect(await theirs.withLock(() => 'served', { waitTime: '10s' }).finally(() => (done = true))).toBe(
    'served',
  );
  await loops;
});

test('a put outside a unit is served among units that keep evicting its key', async () => {
  const cache = redis.client().getCache('prices', { ttl: '1m', waitTime: '10s' });
  let [passed, done] = [0, false];
  const loop = async (index: number) => {
    while (!done) await unitOfWork(() => cache.evict('a').then(() => sleep(10 + 3 * index, passed++)));
  };
  const loops = Promise.all(range(4).map(loop));
  await until(() => passed > 10);
  expect(await cache.putAfter('a', () => 'served').finally(() => (done = true))).toBe('served');
  await loops;
});

test('a caller who stands aside for a unit is told of an outage, not that the lock is busy', async () => {
  const proxy = await redis.proxy();
  const lock = redis.client({ url: proxy.url, commandTimeout: 1500 }).getReadWriteLock('a');
  await lock.readLock().isLocked();
  proxy.silence();
  const calls = [
    unitOfWork(() => lock.writeLock().withLock(nothing)),
    lock.readLock().lock({ waitTime: 100 }),
  ];
  const codes = await Promise.all(calls.map((call) => call.catch(({ code }) => code)));
  expect(codes).toEqual(['REDIS_UNAVAILABLE', 'REDIS_UNAVAILABLE']);
  proxy.cut();
});

test('confirm() reads an answer that came while the event loop was blocked', async () => {
  const lock = redis.client().getLock('a');
  const unit = unitOfWork(async ({ confirm }) => {
    await lock.withLock(() => redis.admin.del('a'));
    // From here the timers come before the sockets.
    await tick();
    const confirming = confirm();
    await new Promise((resolve) => process.nextTick(resolve));
    freezeUntil(performance.now() + 1100);
    await confirming;
  });
  await expect(unit).rejects.toThrow(LockLostError);
});
