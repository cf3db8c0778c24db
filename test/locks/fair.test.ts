import { expect, test } from '@jest/globals';
import type { RedissonClient } from 'nestjs-redisson';
import { until } from '../support/until.js';
import { useRedis } from './use-redis.js';
import { blocked, range } from './helpers.js';

const JOBS = 'locks/jobs.js';
const redis = useRedis();

const queued = (client: RedissonClient, name: string, count: number) =>
  until(async () => (await client.inspect(name)).waiting === count, { what: `${count} waiters` });

test('grants follow arrival across processes, however long the waiters have waited', async () => {
  const name = redis.name();
  const client = redis.client();
  const workers = await Promise.all(range(3).map(() => redis.spawn(JOBS)));
  const hold = await client.getFairLock(name).lock();
  const runs: Promise<unknown>[] = [];
  const arrive = async (...processes: number[]) => {
    for (const index of processes) {
      runs.push(workers[index]!.run('signIn', 'fair lock', name, runs.length));
      await queued(client, name, runs.length);
    }
  };

  await arrive(0, 1, 1, 0, 0, 1, 0);
  // Longer than a dead waiter's place lasts.
  expect(await client.getFairLock(name).tryLock({ waitTime: 6000 })).toBeNull();
  await arrive(2, 1, 2, 0, 2);
  await hold.release();
  await Promise.all(runs);
  expect(await redis.admin.lrange(`order:${name}`, 0, -1)).toEqual(range(12).map(String));
  await until(async () => (await redis.keys()).length === 1, { timeout: 3000 });
});

test('twenty killed waiters delay a live one by about 5 s in all', async () => {
  const name = redis.name();
  const client = redis.client();
  const workers = await Promise.all(range(2).map(() => redis.spawn(JOBS)));
  const hold = await client.getFairLock(name).lock();
  await Promise.all(workers.map((worker) => worker.run('queueClients', redis.options, name, 10)));
  const live = await blocked(name, () => redis.client().getFairLock(name).lock({ waitTime: '30s' }));
  await queued(client, name, 21);

  await Promise.all(workers.map((worker) => worker.kill()));
  const killedAt = performance.now();
  await hold.release();
  await (await live.result).release();
  expect(performance.now() - killedAt).toBeLessThan(8000);
  expect(await client.getFairLock(name).tryLock()).not.toBeNull();
});

test('hundreds of waiters each get a turn, in order', async () => {
  const name = redis.name();
  const clients = range(3).map(() => redis.client({ keyPrefix: 'shop:' }));
  const hold = await clients[0]!.getFairLock(name).lock();
  const order: number[] = [];
  const turns: Promise<unknown>[] = [];
  for (const batch of range(30)) {
    const lock = clients[batch % 3]!.getFairLock(name);
    turns.push(...range(10).map((index) => lock.withLock(() => order.push(batch * 10 + index))));
    await queued(clients[0]!, name, turns.length);
  }
  await hold.release();
  await Promise.all(turns);
  expect(order).toEqual(range(300));
});

test('the order holds when each lease simply expires', async () => {
  const name = redis.name();
  const clients = range(2).map(() => redis.client());
  const hold = await clients[0]!.getFairLock(name).lock();
  const order: number[] = [];
  const turns: Promise<unknown>[] = [];
  for (const index of range(4)) {
    const lock = clients[index % 2]!.getFairLock(name);
    turns.push(lock.lock({ leaseTime: 300 }).then(() => order.push(index)));
    await queued(clients[0]!, name, turns.length);
  }
  await hold.release();
  await Promise.all(turns);
  expect(order).toEqual(range(4));
});

test('nobody overtakes the queue, neither a single attempt nor the last holder', async () => {
  const name = redis.name();
  const client = redis.client();
  const lock = client.getFairLock(name);
  const hold = await lock.lock();
  const waiter = await blocked(name, () => redis.client().getFairLock(name).lock());
  const attempts = [
    hold.release(),
    lock.tryLock(),
    client.getLock(name).tryLock(),
    lock.tryLock({ waitTime: 50 }),
  ];
  expect(await Promise.all(attempts)).toEqual([undefined, null, null, null]);
  expect((await waiter.result).held).toBe(true);
});

test('the holder re-enters past the queue', async () => {
  const name = redis.name();
  const lock = redis.client().getFairLock(name);
  await lock.withLock(async () => {
    await blocked(name, () => redis.client().getFairLock(name).lock());
    expect(await lock.withLock(() => 'in', { waitTime: 0 })).toBe('in');
  });
});

test('waiters that time out, abort or shut down leave the queue at once, from any place in it', async () => {
  const name = redis.name();
  const [client, other, closing] = [redis.client(), redis.client(), redis.client()];
  const lock = client.getFairLock(name);
  const hold = await lock.lock();
  const controller = new AbortController();
  const { signal } = controller;
  const order: string[] = [];
  const calls = [
    () => lock.lock({ signal }),
    () => closing.getFairLock(name).lock(),
    () => other.getFairLock(name).withLock(() => order.push('first')),
    () => other.getFairLock(name).lock({ signal }),
    () => lock.withLock(() => order.push('second')),
    () => other.getFairLock(name).withLock(() => order.push('third')),
  ];
  const waiters: Promise<unknown>[] = [];
  for (const call of calls) {
    waiters.push((await blocked<unknown>(name, call)).result);
    await queued(client, name, waiters.length);
  }

  expect(await lock.tryLock({ waitTime: 50 })).toBeNull();
  expect((await client.inspect(name)).waiting).toBe(6);
  controller.abort();
  await closing.close();
  // Well before a silent waiter's place would lapse.
  await until(async () => (await client.inspect(name)).waiting === 3, { timeout: 3000 });
  await hold.release();
  await Promise.allSettled(waiters);
  expect(order).toEqual(['first', 'second', 'third']);
});

test('a wait that is aborted in the tick in which it began leaves no ticket, though another left just before', async () => {
  const [client, other] = [redis.client(), redis.client()];
  // The tag puts both on one cluster node.
  const [earlier, name] = ['{tag}earlier', '{tag}name'];
  await other.getMultiLock(earlier, name).lock();
  const [first, second] = [new AbortController(), new AbortController()];
  await blocked(earlier, () => client.getFairLock(earlier).lock({ signal: first.signal }));

  first.abort();
  const wait = client.getFairLock(name).lock({ signal: second.signal });
  second.abort();
  await expect(wait).rejects.toBe(second.signal.reason);
  // This follows the aborted attempt on its connection.
  expect(await client.getLock(name).tryLock()).toBeNull();
  expect((await other.inspect(name)).waiting).toBe(0);
});
