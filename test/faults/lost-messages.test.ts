import { describe, expect, test } from '@jest/globals';
import type { RedissonClient } from 'nestjs-redisson';
import { deferred, until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { holdKinds } from './primitives.js';
import { subscribed, timed } from './watch.js';

// Waiters ask again once a second. The rest is room for a busy machine, and far less than the lease.
const PROMPTLY = 2500;

const env = useRedis('standalone');

interface Obstacle {
  kind: string;
  /** Gets in the waiter's way, and resolves to the way to get out of it. */
  block: (client: RedissonClient, name: string) => Promise<() => Promise<unknown>>;
  wait: (client: RedissonClient, name: string) => Promise<unknown>;
}

const obstacles: Obstacle[] = [
  ...holdKinds.map<Obstacle>(({ kind, open, rival }) => ({
    kind,
    async block(client, name) {
      const hold = await rival(client, name).lock();
      return () => hold.release();
    },
    wait: (client, name) => open(client, name).withLock(() => true),
  })),
  {
    kind: 'semaphore',
    block: async (client, name) => () => client.getSemaphore(name).release(),
    wait: (client, name) => client.getSemaphore(name).tryAcquire({ waitTime: '30s' }),
  },
  {
    kind: 'latch',
    async block(client, name) {
      await client.getCountDownLatch(name).trySetCount(1);
      return () => client.getCountDownLatch(name).countDown();
    },
    wait: (client, name) => client.getCountDownLatch(name).await(),
  },
  {
    kind: 'cache entry',
    async block(client, name) {
      const [started, row] = [deferred(), deferred<boolean>()];
      const read = client.getCache(name, { ttl: '1m' }).getOrLoad('key', () => {
        started.resolve();
        return row.promise;
      });
      await started.promise;
      return () => {
        row.resolve(true);
        return read;
      };
    },
    wait: (client, name) => client.getCache(name, { ttl: '1m' }).getOrLoad('key', () => false),
  },
];

async function startWaiting({ block, wait }: Obstacle) {
  const [proxy, name] = [await env.proxy(), 'awaited'];
  const unblock = await block(env.client(), name);
  const outcome = wait(env.client({ url: proxy.url }), name);
  await subscribed(env.admin, name);
  return { proxy, name, unblock, outcome };
}

describe.each(obstacles)('a waiter for a $kind', (obstacle) => {
  test('proceeds promptly when the way is cleared while its subscriber is disconnected', async () => {
    const { proxy, unblock, outcome } = await startWaiting(obstacle);
    proxy.cutSubscribers();
    await unblock();
    const { result, took } = await timed(() => outcome);
    expect(result).toBe(true);
    expect(took).toBeLessThan(PROMPTLY);
  });

  test('proceeds promptly when its subscription is open but silent', async () => {
    const { proxy, unblock, outcome } = await startWaiting(obstacle);
    proxy.silenceSubscribers();
    await unblock();
    const { result, took } = await timed(() => outcome);
    expect(result).toBe(true);
    expect(took).toBeLessThan(PROMPTLY);
  });

  test('subscribes again after its connections are cut', async () => {
    const { proxy, name, unblock, outcome } = await startWaiting(obstacle);
    const subscription = proxy.holdRequests('subscribe');
    proxy.cut();
    await subscription.caught;
    await subscription.deliver();
    await subscribed(env.admin, name);
    await unblock();
    expect(await outcome).toBe(true);
  });
});

test('a subscription that has gone silent is replaced while someone waits on it', async () => {
  const { proxy, unblock, outcome } = await startWaiting(obstacles[0]!);
  proxy.requests.length = 0;
  proxy.silenceSubscribers();
  await until(() => proxy.count('subscribe') > 0);
  await unblock();
  expect(await outcome).toBe(true);
});

test('a latch that opens and closes again while the subscriber is away lets its waiter through', async () => {
  const { proxy, name, unblock, outcome } = await startWaiting(
    obstacles.find(({ kind }) => kind === 'latch')!,
  );
  proxy.silenceSubscribers();
  await unblock();
  await env.client().getCountDownLatch(name).trySetCount(1);
  expect(await outcome).toBe(true);
});
