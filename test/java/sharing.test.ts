import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, beforeEach, describe, expect, test } from '@jest/globals';
import type { Lock, RedissonClient } from 'nestjs-redisson';
import { listenedTo } from '../support/at-rest.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { repeat, watchWaits, withoutPolling } from '../synchronizers/waiting.js';
import { JavaClient, type JavaLockKind } from './stand-in.js';

const OURS: Record<JavaLockKind, (client: RedissonClient, name: string) => Lock> = {
  lock: (client, name) => client.getLock(name),
  fenced: (client, name) => client.getFencedLock(name, { tokenTtl: Infinity }),
  fair: (client, name) => client.getFairLock(name),
  read: (client, name) => client.getReadWriteLock(name).readLock(),
  write: (client, name) => client.getReadWriteLock(name).writeLock(),
};
const KINDS = Object.keys(OURS) as JavaLockKind[];
const CONFLICTS = KINDS.flatMap((ours) => KINDS.map((theirs) => ({ ours, theirs }))).filter(
  ({ ours, theirs }) => ours !== 'read' || theirs !== 'read',
);

describe.each(['standalone', 'cluster'] as const)('with Java on a %s', (topology) => {
  const redis = useRedis(topology, { replicas: 0 });
  let java: JavaClient;
  beforeEach(async () => void (java = await JavaClient.connect(redis.topology)));
  afterEach(() => java.close());
  const stillWaiting = watchWaits(redis, { others: () => java.sleepers });
  const ourLock = (kind: JavaLockKind, name = 'stock') => OURS[kind](redis.client(), name);

  /** True once someone has subscribed for this name and the calls have not ended. */
  async function asleep(name: string, ...calls: Promise<unknown>[]): Promise<boolean> {
    const { admin } = await redis.topology.masterOf(name);
    const list = java.sharded ? 'SHARDCHANNELS' : 'CHANNELS';
    await until(async () => ((await admin.call('PUBSUB', list, `*${name}*`)) as string[]).length);
    return stillWaiting(...calls);
  }

  test('every kind of lock excludes every other, except that readers share', async () => {
    const client = redis.client();
    const entered: string[] = [];
    for (const ours of KINDS) {
      for (const theirs of KINDS) {
        const [our, their] = [OURS[ours](client, 'stock'), java.lock(theirs, 'stock')];
        const hold = await our.lock();
        if (await their.tryLock()) {
          entered.push(`their ${theirs} beside our ${ours}`);
          await their.unlock();
        }
        await hold.release();

        expect(await their.tryLock()).toBe(true);
        const second = await our.tryLock();
        if (second) entered.push(`our ${ours} beside their ${theirs}`);
        await second?.release();
        await their.unlock();
      }
    }
    expect(entered).toEqual(['their read beside our read', 'our read beside their read']);
  });

  describe('by message alone', () => {
    withoutPolling();

    test('a lock that vanishes without a message wakes nobody here', async () => {
      await java.lock('lock', 'stock').lock();
      const waits = [ourLock('lock').lock(), java.lock('lock', 'stock').lock()];
      const { admin } = await redis.topology.masterOf('stock');
      const count = [java.sharded ? 'SHARDNUMSUB' : 'NUMSUB', 'redisson_lock__channel:{stock}'];
      await until(async () => ((await admin.call('PUBSUB', count)) as unknown[])[1] === 2);
      expect(await stillWaiting(...waits)).toBe(true);
      await redis.admin.del('stock');
      // Only time can show that the poll is off.
      await sleep(1200);
      expect(await stillWaiting(...waits)).toBe(true);
    });

    test.each(CONFLICTS)('our $ours and their $theirs wake each other', async ({ ours, theirs }) => {
      const [our, their] = [ourLock(ours), java.lock(theirs, 'stock')];
      const hold = await our.lock();
      const theirWait = their.lock();
      expect(await asleep('stock', theirWait)).toBe(true);
      await hold.release();
      await theirWait;

      const ourWait = our.lock();
      expect(await asleep('stock', ourWait)).toBe(true);
      await their.unlock();
      await (await ourWait).release();
    });

    test('a name with a hash tag is shared too', async () => {
      const [our, their] = [ourLock('read', '{shop}:stock'), java.lock('write', '{shop}:stock')];
      await their.lock();
      const ourWait = our.lock();
      expect(await asleep('{shop}:stock', ourWait)).toBe(true);
      await their.unlock();
      const hold = await ourWait;
      const theirWait = their.lock();
      expect(await asleep('{shop}:stock', theirWait)).toBe(true);
      await hold.release();
      await theirWait;
    });

    test.each(['release', 'downgrade', 'forceUnlock'])('our %s wakes all their readers', async (how) => {
      const lock = redis.client().getReadWriteLock('stock');
      const write = await lock.writeLock().lock();
      if (how === 'downgrade') await write.run(() => lock.readLock().lock());
      const waits = repeat(3, () => java.lock('read', 'stock').lock());
      expect(await asleep('stock', ...waits)).toBe(true);
      await (how === 'forceUnlock' ? lock.writeLock().forceUnlock() : write.release());
      await Promise.all(waits);
    });

    test('a semaphore has one count, and each side wakes the other', async () => {
      const [ours, theirs] = [redis.client().getSemaphore('spaces'), java.semaphore('spaces')];
      expect([await theirs.trySetPermits(1), await ours.trySetPermits(9)]).toEqual([true, false]);
      expect([await ours.tryAcquire(), await theirs.tryAcquire()]).toEqual([true, false]);

      const theirWaits = repeat(3, () => theirs.acquire());
      expect(await asleep('spaces', ...theirWaits)).toBe(true);
      await ours.release(3);
      await Promise.all(theirWaits);

      const ourWaits = repeat(3, () => ours.acquire());
      expect(await asleep('spaces', ...ourWaits)).toBe(true);
      await theirs.release(3);
      await Promise.all(ourWaits);
      expect(await ours.availablePermits()).toBe(0);
    });

    test.each([
      ['our', 'countDown'],
      ['our', 'delete'],
      ['their', 'countDown'],
    ] as const)('%s %s opens a latch for both sides', async (side, open) => {
      const latches = { our: redis.client().getCountDownLatch('gate'), their: java.latch('gate') };
      expect([await latches.our.trySetCount(3), await latches.their.trySetCount(9)]).toEqual([true, false]);
      const waits = [latches.our, latches.their].flatMap((latch) => repeat(2, () => latch.await()));
      await latches.our.countDown();
      await latches.their.countDown();
      expect(await asleep('gate', ...waits)).toBe(true);
      await latches[side][open]();
      expect((await Promise.all(waits)).every(Boolean)).toBe(true);
    });

    test.each(['delete', 'countDownAndSet'] as const)('their %s wakes our latch waiters', async (open) => {
      const [ours, theirs] = [redis.client().getCountDownLatch('gate'), java.latch('gate')];
      await theirs.trySetCount(1);
      const waits = repeat(3, () => ours.await());
      expect(await asleep('gate', ...waits)).toBe(true);
      await theirs[open](5);
      expect(await Promise.all(waits)).toEqual([true, true, true]);
      expect(await ours.getCount()).toBe(open === 'delete' ? 0 : 5);
    });
  });

  test('a departing reader leaves the lock to a reader of the other side', async () => {
    const [our, their] = [ourLock('read'), java.lock('read', 'stock', { lease: 7_200_000 })];
    const hours = async () => Math.round((await our.remainTimeToLive()) / 3_600_000);
    let hold = await our.lock({ leaseTime: '1h' });
    await their.lock();
    await their.unlock();
    expect(await hours()).toBe(1);
    await hold.release();

    hold = await our.lock({ leaseTime: '3h' });
    await their.lock();
    await their.lock();
    await hold.release();
    expect(await hours()).toBe(2);
    await their.unlock();
    await their.unlock();
    expect(await redis.keys()).toEqual([]);
  });

  test.each(['fair', 'lock', 'read'])(
    'our %s waiter is next after a holder of their fair lock',
    async (kind) => {
      const [first, second] = [1, 2].map((thread) => java.lock('fair', 'till', { thread }));
      await first.tryLock();
      const waiting = ourLock(kind, 'till').lock();
      await listenedTo(redis.topology, ':nestjs-redisson');
      await first.unlock();
      expect(await second.tryLock()).toBeFalsy();
      await (await waiting).release();
      expect(await redis.keys()).toEqual([]);
    },
  );

  test('a waiter who gives up leaves the queue of their fair lock', async () => {
    const fair = java.lock('fair', 'till');
    await fair.tryLock();
    expect(await ourLock('lock', 'till').tryLock({ waitTime: 50 })).toBeNull();
    await fair.unlock();
    expect(await redis.keys()).toEqual([]);
  });

  test('their downgrade, which is silent, is found by polling', async () => {
    const writer = { thread: 1000, lease: 3_600_000 };
    await java.lock('write', 'stock', writer).lock();
    await java.lock('read', 'stock', writer).lock();
    const waits = [ourLock('read').lock()];
    expect(await asleep('stock', ...waits)).toBe(true);
    await java.lock('write', 'stock', writer).unlock();
    await Promise.all(waits);
  });

  test('fencing tokens grow across both sides, whoever starts', async () => {
    const their = java.lock('fenced', 'stock');
    const tokens: number[] = [];
    for (const options of [{}, { tokenTtl: Infinity }]) {
      tokens.push(await their.lock());
      await their.unlock();
      const our = redis.client().getFencedLock('stock', options);
      tokens.push(await our.withLock((hold) => hold.fencingToken));
      expect(await redis.admin.pttl('redisson_lock_token:{stock}')).toBe(-1);
    }
    expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => a - b));

    const first = await ourLock('fenced', 'till').withLock((hold) => hold.fencingToken!);
    expect(await redis.admin.pttl('redisson_lock_token:{till}')).toBe(-1);
    expect(await java.lock('fenced', 'till').lock()).toBe(first + 1);
  });

  test.each([
    [1, 'lock', 'lock'],
    [2, 'lock', 'lock'],
    [2, 'fair', 'lock'],
    [2, 'write', 'write'],
    [2, 'write', 'read'],
  ] as const)('while %i of our clients keep a %s busy, their %s gets in', async (clients, ours, theirs) => {
    let [inside, overlaps, ourTurns, busy] = [0, 0, 0, true];
    const work = async () => {
      if (++inside > 1) overlaps++;
      await sleep(1);
      inside--;
    };
    const loops = repeat(clients, () => ourLock(ours)).flatMap((lock) =>
      repeat(4, async () => {
        for (; busy; ourTurns++) await lock.withLock(work);
      }),
    );
    try {
      const their = java.lock(theirs, 'stock');
      for (let visit = 0; visit < 5; visit++) {
        const before = ourTurns;
        await until(() => ourTurns > before + 3);
        await their.lock();
        await work();
        await their.unlock();
      }
    } finally {
      busy = false;
      await Promise.all(loops);
    }
    expect(overlaps).toBe(0);
  });

  test('a count of zero that Java left on a latch is open, and can be set again', async () => {
    const latch = redis.client().getCountDownLatch('gate');
    await java.latch('gate').trySetCount(0);
    expect([await latch.await(), await latch.trySetCount(2)]).toEqual([true, true]);
  });

  test("the expirable semaphore and the limiters neither read nor change Java's keys", async () => {
    const { admin } = redis;
    await admin.set('pool', 0);
    await admin.zadd('{pool}:timeout', 922_337_203_685_477, randomBytes(16));
    await admin.hset('api', { rate: 1, interval: 3_600_000, keepAliveTime: 0, type: 0 });
    await admin.set('{api}:value', 0);
    await admin.zadd('{api}:permits', Date.now(), Buffer.from([16, ...randomBytes(16), 1, 0, 0, 0]));
    await admin.hset('{api}:config', { maxBurst: 0, rate: 1, period: 3600 });
    const keys = await redis.keys();
    const dump = () => Promise.all(keys.map((key) => admin.dumpBuffer(key)));
    const before = await dump();

    const client = redis.client();
    for (const limit of [
      client.getPermitExpirableSemaphore('pool', { permits: 2 }),
      client.getRateLimiter('api', { rate: 2, per: '1h' }),
      client.getRateLimiter('api', { rate: 2, per: '1h', burst: 2 }),
    ]) {
      expect(await limit.availablePermits()).toBe(2);
      await limit.acquire({ permits: 2, waitTime: 0 });
      expect(await limit.availablePermits()).toBe(0);
    }
    expect(await dump()).toEqual(before);
  });
});
