import { describe, expect, test } from '@jest/globals';
import type { Redis } from 'ioredis';
import { type RedissonClient, unitOfWork } from 'nestjs-redisson';
import { Offers } from '../../lib/primitives/lock/offers.js';
import { until } from '../support/until.js';
import { blocked, freezeUntil, range } from './helpers.js';
import { OFFERS, waitOnOffer } from './on-offer.js';
import { useRedis } from './use-redis.js';

const redis = useRedis('standalone');
const listenersOn = async (admin: Redis) =>
  ((await admin.pubsub('NUMSUB', 'redisson_rwlock:{a}')) as number[])[1];
const listeners = () => listenersOn(redis.admin);
const holderIds = async () => (await redis.client().inspect('a')).holders.map(({ id }) => id);
const onOffer = (
  client: RedissonClient,
  options = {},
  { env = redis, listening = listeners, rival = {} } = {},
) => waitOnOffer(env, client, { options, listening, rival });

test('the release of a hot lock is the next grant, and its lease is renewed at once', async () => {
  const proxy = await redis.proxy();
  const client = redis.client({ url: proxy.url });
  await until(async () => {
    const { theirs, waiter } = await onOffer(client);
    const attempts = proxy.count('lock.acquire');
    await theirs.release();
    const hold = await waiter.result;
    const wasGranted = proxy.count('lock.acquire') === attempts;
    expect(await client.getLock('a').remainTimeToLive()).toBeGreaterThan(20_000);
    await hold.release();
    return wasGranted;
  });
  await until(async () => (await redis.keys()).length === 0);
});

test('a release that grants wakes no other waiter, unless a reader is first or Java listens', async () => {
  const [everyChannel, java] = [redis.admin.duplicate(), redis.admin.duplicate()];
  const heard: string[] = [];
  everyChannel.on('pmessage', (_, channel: string) => heard.push(channel.split(':').slice(0, 2).join(':')));
  await everyChannel.psubscribe('*');
  const client = redis.client();
  const channelsOfRelease = async (before?: () => Promise<unknown>) => {
    const { theirs, waiter } = await onOffer(client);
    await before?.();
    await everyChannel.ping();
    heard.length = 0;
    await theirs.release();
    await everyChannel.ping();
    const channels = [...heard];
    await (await waiter.result).release();
    return channels;
  };
  try {
    let channels: string[] = [];
    await until(async () => (channels = await channelsOfRelease()).includes('nestjs-redisson:granted'));
    expect(channels).toEqual(['nestjs-redisson:granted']);
    // A reader whose heartbeat has lapsed may be alive, in a process that polls for thousands of names.
    const queueReader = () => redis.admin.zadd('nestjs-redisson:queue:{a}', 0, 'reader#0');
    expect(await channelsOfRelease(queueReader)).toEqual([
      'redisson_lock__channel:{a}',
      'redisson_rwlock:{a}',
    ]);
    expect(await channelsOfRelease(() => java.subscribe('redisson_lock__channel:{a}'))).toEqual([
      'redisson_lock__channel:{a}',
      'redisson_rwlock:{a}',
    ]);
    await java.unsubscribe();
    const queueFairly = async () => {
      await redis.admin.rpush('redisson_lock_queue:{a}', 'java');
      await java.subscribe('redisson_lock__channel:{a}:java');
    };
    expect(await channelsOfRelease(queueFairly)).toEqual([
      'redisson_lock__channel:{a}',
      'redisson_rwlock:{a}',
      'redisson_lock__channel:{a}',
    ]);
  } finally {
    for (const connection of [everyChannel, java]) connection.disconnect();
  }
});

test.each(['twice', 'late'])(
  'a release that grants and runs %s leaves the new holder alone',
  async (fault) => {
    const [proxy, rivalProxy] = [await redis.proxy(), await redis.proxy()];
    const client = redis.client({ url: proxy.url });
    for (let wasGranted = false; !wasGranted;) {
      const { theirs, waiter } = await onOffer(client, {}, { rival: { url: rivalProxy.url } });
      const attempts = proxy.count('lock.acquire');
      if (fault === 'twice') {
        await Promise.all([rivalProxy.loseReply('lock.release'), theirs.release()]);
      } else {
        const late = rivalProxy.holdRequests('lock.release', { once: true });
        await Promise.all([late.caught.then(() => rivalProxy.cutClients()), theirs.release(), waiter.result]);
        await late.deliver();
      }
      const hold = await waiter.result;
      wasGranted = proxy.count('lock.acquire') === attempts;
      expect([hold.held, await redis.client().getLock('a').tryLock()]).toEqual([true, null]);
      await hold.release();
    }
  },
);

test('callers behind a holder of their own client queue as soon as it releases, with no message', async () => {
  const proxy = await redis.proxy();
  const client = redis.client({ url: proxy.url });
  const { theirs, waiter } = await onOffer(client);
  // A lease does not pass locally to a caller with a leaseTime.
  const behind = await blocked('a', () => client.getLock('a').lock({ leaseTime: '30s' }));
  await theirs.release();
  const hold = await waiter.result;
  proxy.silenceSubscribers();
  await hold.release();
  for (const _ of range(3)) await client.getLock('a').isLocked();
  expect(behind.settled).toBe(true);
  await (await behind.result).release();
});

test('a holder that blocks the event loop as it enters keeps others out', async () => {
  const { theirs, waiter } = await onOffer(redis.client());
  const entered = waiter.result.then(() => freezeUntil(performance.now() + 3200));
  await Promise.all([theirs.release(), entered]);
  expect(await redis.admin.pttl('a')).toBeGreaterThan(10_000);
});

test('a grant whose message is lost is taken over by the next attempt', async () => {
  const proxy = await redis.proxy();
  const { theirs, waiter } = await onOffer(redis.client({ url: proxy.url }));
  proxy.silenceSubscribers();
  await theirs.release();
  const hold = await waiter.result;
  expect(await holderIds()).toHaveLength(1);
  expect(await redis.admin.pttl('a')).toBeGreaterThan(20_000);
  await hold.release();
  expect(await redis.admin.exists('a')).toBe(0);
});

test('a grant to a caller who has left is withdrawn', async () => {
  const proxy = await redis.proxy();
  const controller = new AbortController();
  const client = redis.client({ url: proxy.url });
  const { theirs, waiter } = await onOffer(client, { signal: controller.signal });
  proxy.silenceSubscribers();
  await theirs.release();
  controller.abort('gone');
  await waiter.result.then(
    (hold) => hold.release(),
    () => {},
  );
  expect(await client.getLock('a').isLocked()).toBe(false);
});

test('a waiter that is gone gets nothing, and one that is cut off only a short lease', async () => {
  for (const [fault, longest] of [
    ['refuse', -2],
    ['silence', 3000],
  ] as const) {
    const proxy = await redis.proxy();
    const { theirs } = await onOffer(redis.client({ url: proxy.url }));
    proxy[fault]();
    if (fault === 'refuse') await until(async () => (await listeners()) === 0);
    await theirs.release();
    expect(await redis.admin.pttl('a')).toBeLessThanOrEqual(longest);
    await redis.admin.flushall();
  }
});

test('a message about an offer that a later attempt has replaced grants nothing', async () => {
  const proxy = await redis.proxy();
  const { theirs, waiter } = await onOffer(redis.client({ url: proxy.url }));
  const [offer] = await redis.admin.hvals(OFFERS);
  const id = offer?.split(' ')[1] ?? '';
  const attempts = proxy.count('lock.acquire');
  await until(() => proxy.count('lock.acquire') > attempts);
  await redis.admin.publish(`nestjs-redisson:granted:${id.split('/').slice(0, 3).join('/')}`, id);
  await until(() => proxy.count('lock.acquire') > attempts + 1);
  expect([waiter.settled, theirs.held]).toEqual([false, true]);
});

test('clients that pass a hot lock around, with aborts and lost replies, never overlap and leave nothing', async () => {
  const proxy = await redis.proxy();
  let [inside, sections] = [0, 0];
  const section = async () => {
    expect(++inside).toBe(1);
    await redis.admin.ping();
    if (++sections % 60 === 0) void proxy.loseReply(sections % 120 === 0 ? 'lock.acquire' : 'lock.release');
    inside--;
  };
  const loop = async (index: number) => {
    const lock = redis.client({ url: proxy.url }).getLock('a');
    for (const round of range(100)) {
      const signal = (round + index) % 7 === 0 ? AbortSignal.timeout(round % 3) : undefined;
      await lock.withLock(section, { signal }).catch((error: Error) => {
        if (error.name !== 'TimeoutError') throw error;
      });
    }
  };
  await Promise.all(range(4).map(loop));
  proxy.heal();
  expect(sections).toBeGreaterThan(300);
  await until(async () => (await redis.admin.exists('a', OFFERS)) === 0);
});

test('a lease passes among those who waited for it, and then goes back to Redis', async () => {
  const proxy = await redis.proxy();
  const lock = redis.client({ url: proxy.url }).getLock('a');
  const section = () => freezeUntil(performance.now() + 15);
  await Promise.all(range(12).map(() => lock.withLock(section)));
  expect(proxy.count('lock.release')).toBeGreaterThanOrEqual(4);
});

test('a lease does not pass to a caller who must stand aside for a unit of work', async () => {
  const lock = redis.client().getReadWriteLock('a');
  for (const _ of range(5)) {
    const order: string[] = [];
    const [first, second] = [lock.writeLock().lock(), lock.writeLock().withLock(() => order.push('writer'))];
    const hold = await first;
    const unit = await blocked('a', () =>
      unitOfWork(() => lock.readLock().withLock(() => order.push('unit'))),
    );
    await Promise.all([hold.release(), second, unit.result]);
    expect(order).toEqual(['unit', 'writer']);
  }
});

test('a grant to a caller who stands aside for a unit of work is withdrawn', async () => {
  const client = redis.client();
  const { theirs, waiter } = await onOffer(client);
  const unit = await blocked('a', () =>
    unitOfWork(() => client.getFairLock('a').withLock(() => waiter.settled, { waitTime: 2500 })),
  );
  await theirs.release();
  await expect(unit.result).resolves.toBe(false);
  await (await waiter.result).release();
});

test('with crashTimeout, a holder that blocks as it enters a hot lock has its whole lease', async () => {
  const client = redis.client({ crashTimeout: '10s' });
  const [ours, other] = [client.getLock('a'), redis.client().getLock('a')];
  let hold = await ours.lock();
  for (const isLast of [false, false, false, true]) {
    const their = await blocked('a', () => other.lock());
    await hold.release();
    const theirs = await their.result;
    const waiter = await blocked('a', () => ours.lock());
    await until(listeners);
    await ours.isLocked();
    const entered = waiter.result.finally(() => isLast && freezeUntil(performance.now() + 3000));
    [hold] = await Promise.all([entered, theirs.release()]);
  }
  expect(hold.held).toBe(true);
});

test('names that were hot are forgotten, even if every lock has a leaseTime', async () => {
  const offers = new Offers(
    { submit: () => ({ reply: new Promise(() => {}) }) } as never,
    undefined as never,
    '',
  );
  let names = 0;
  await until(() => {
    const [keys, lease] = [{ main: `${++names}` }, { renewed: false }] as never[];
    offers.take(keys!, lease!, { busy: {} } as never, 'ticket');
    offers.release(keys!, lease!);
    return !offers['hotUntil'].has('1') && names > 1;
  });
  expect(offers['hotUntil'].size).toBeLessThan(names);
});

describe('a waiter whose subscriptions are on a former master', () => {
  const env = useRedis('standalone', { replicas: 1 });

  test('hears of no grant that it does not have', async () => {
    const [replica] = await env.topology.replicasOf(await env.topology.masterOf('a'));
    const proxy = await env.proxy();
    const client = env.client({ url: proxy.url });
    await client.getLock('a').isLocked();
    // The master counts no listener there, but its messages get there with the rest of its stream.
    proxy.serverPort = replica!.port;
    for (const _ of range(3)) {
      const { theirs, waiter } = await onOffer(
        client,
        {},
        { env, listening: () => listenersOn(replica!.admin) },
      );
      await theirs.release();
      const hold = await waiter.result;
      expect(await env.client().getLock('a').tryLock()).toBeNull();
      await hold.release();
    }
  });
});

describe("a user who may not use the grants' channel", () => {
  const user = {
    username: 'app',
    password: 'secret',
    rules: ['~*', 'resetchannels', '&redisson_*', '+@all'],
  };
  const env = useRedis('standalone', { user });

  test('keeps its place in the queue', async () => {
    const { theirs, waiter } = await onOffer(
      env.client(),
      {},
      { env, listening: () => listenersOn(env.admin) },
    );
    const later = await blocked('a', () => env.client().getLock('a').lock());
    await theirs.release();
    await Promise.race([waiter.result, later.result]);
    expect([waiter.settled, later.settled]).toEqual([true, false]);
  });
});
