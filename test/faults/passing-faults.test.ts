import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, describe, expect, test } from '@jest/globals';
import { type RedissonClient, unitOfWork } from 'nestjs-redisson';
import { HOST, info, type Node, replicated } from '../support/nodes.js';
import { deferred, until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import {
  callEverything,
  everyCall,
  failureOf,
  holdKinds,
  isFree,
  limiterKinds,
  PERMITS,
} from './primitives.js';
import { waiting } from './watch.js';

// Each fault outlasts the first time-out of `hasty`, and ends well within the default.
const FAULT = 1400;
const hasty = { commandTimeout: 1000 };
const unavailable = (cause: RegExp) => ({ code: 'REDIS_UNAVAILABLE', detail: expect.stringMatching(cause) });

describe('on a master with one replica', () => {
  const env = useRedis('standalone', { replicas: 1, args: ['--rdbcompression', 'no'] });
  const master = () => env.topology.masterOf('');
  const replica = async () => (await env.topology.replicasOf(await master()))[0]!;
  afterEach(async () => replicated(await master(), 1));

  const faults: Record<string, (replica: Node) => Promise<unknown>> = {
    async 'the replica pauses'({ pid }) {
      process.kill(pid, 'SIGSTOP');
      await sleep(FAULT).finally(() => process.kill(pid, 'SIGCONT'));
    },
    async 'the replica loads a snapshot'({ admin }) {
      await admin.config('SET', 'key-load-delay', (FAULT / 10) * 1000);
      await env.admin.mset(Array.from({ length: 10 }, (_, index) => [`filler:${index}`, 'x']).flat());
      // A write of its own makes the replica ask for everything again.
      await Promise.all([
        admin.replicaof('NO', 'ONE'),
        admin.set('stray', 1),
        admin.replicaof(HOST, env.topology.port),
      ]);
      await until(async () => (await admin.exists('stray')) === 0);
      await admin.config('SET', 'key-load-delay', 0);
    },
    async 'too few replicas stop writes'() {
      await env.admin.config('SET', 'min-replicas-to-write', 2);
      await sleep(FAULT).finally(() => env.admin.config('SET', 'min-replicas-to-write', 0));
    },
  };

  describe.each(Object.entries(faults))('while %s', (_, fault) => {
    test.each([true, { replicas: 1, timeout: 200 }])(
      'all 200 waiters get the lock, with replicaSync %j',
      async (replicaSync) => {
        const lock = env.client({ replicaSync }).getLock('stock');
        const stalled = await replica();
        const hold = await until(() => lock.lock());
        let [inside, entries] = [0, 0];
        const enter = async () => {
          expect(++inside).toBe(1);
          await sleep(5);
          [inside, entries] = [inside - 1, entries + 1];
        };
        const waiters = Array.from({ length: 200 }, () => lock.withLock(enter, { waitTime: '60s' }));
        await Promise.all([fault(stalled), hold.release(), ...waiters]);
        expect(entries).toBe(200);
      },
    );
  });

  test('a paused replica only delays every kind of call', async () => {
    const client = env.client({ replicaSync: true });
    const stalled = await replica();
    await client.connect();
    const [, outcomes] = await Promise.all([
      faults['the replica pauses']!(stalled),
      callEverything(client, 'name'),
    ]);
    expect(outcomes).toEqual(everyCall('ok'));
  });

  test("a paused replica delays a cache write inside a unit of work, within the cache's waitTime", async () => {
    const client = env.client({ replicaSync: true });
    const evict = (key: string, waitTime: number) =>
      unitOfWork(() => client.getCache('rows', { ttl: '1m', waitTime }).evictAfter(key, () => 'written'));
    const { pid } = await replica();
    await evict('warm', 60_000);
    process.kill(pid, 'SIGSTOP');
    const patient = Promise.allSettled([evict('a', 60_000)]);
    const failure = await failureOf(evict('b', 2000)).finally(() => process.kill(pid, 'SIGCONT'));
    expect(failure).toMatchObject(unavailable(/replica/));
    expect(await patient).toEqual([{ status: 'fulfilled', value: 'written' }]);
  });

  test('a caller is not told that the lock is busy because of its own unconfirmed grant', async () => {
    const proxy = await env.proxy();
    const lock = env.client({ url: proxy.url, replicaSync: { timeout: 200 } }).getLock('stock');
    const { pid } = await replica();
    await until(() => lock.withLock(() => true));
    const undo = proxy.holdRequests('lock.revoke');
    process.kill(pid, 'SIGSTOP');
    const failure = await failureOf(lock.lock({ waitTime: 1500 })).finally(() =>
      process.kill(pid, 'SIGCONT'),
    );
    expect(failure).toMatchObject(unavailable(/replica/));
    await undo.caught;
    proxy.heal();
    expect(await lock.withLock(() => 'in', { waitTime: '20s' })).toBe('in');
  });

  test('the undoing of an unconfirmed grant holds up no caller whose time is over', async () => {
    const proxy = await env.proxy();
    const client = env.client({ url: proxy.url, replicaSync: { timeout: 200 }, commandTimeout: '5m' });
    const lock = client.getLock('stock');
    const { pid } = await replica();
    await until(() => lock.withLock(() => true));
    proxy.holdRequests('lock.revoke');
    process.kill(pid, 'SIGSTOP');
    const patient = lock.withLock(() => 'in', { waitTime: '5m' });
    const failure = await failureOf(lock.lock({ waitTime: 1000 })).finally(() =>
      process.kill(pid, 'SIGCONT'),
    );
    expect(failure).toMatchObject(unavailable(/replica/));
    proxy.heal();
    expect(await patient).toBe('in');
  });

  test('a cache write inside a unit of work gets through when each confirmation takes over a second', async () => {
    const proxy = await env.proxy();
    const client = env.client({ url: proxy.url, replicaSync: true, commandTimeout: '20s' });
    const cache = client.getCache('rows', { ttl: '1m', waitTime: '20s' });
    await until(() => cache.evictAfter('key', () => true));
    proxy.delayReplies(1100);
    expect(await unitOfWork(() => cache.evictAfter('key', () => (proxy.heal(), 'written')))).toBe('written');
  });

  test('a pause beyond commandTimeout fails only the caller whose waitTime ends', async () => {
    const lock = env.client({ commandTimeout: 2500, replicaSync: true }).getLock('stock');
    const { pid } = await replica();
    await until(() => lock.withLock(() => true));
    process.kill(pid, 'SIGSTOP');
    const [first, last] = [lock.withLock(() => 'in', { waitTime: '60s' }), lock.withLock(() => 'in')];
    const failure = await failureOf(lock.lock({ waitTime: 6000 })).finally(() =>
      process.kill(pid, 'SIGCONT'),
    );
    expect(failure).toMatchObject(unavailable(/replica/));
    expect(await Promise.all([first, last])).toEqual(['in', 'in']);
  });
});

describe('while a slot migrates', () => {
  const env = useRedis('cluster', { replicas: 0 });

  /** Does the work with all the slot's keys on the old master, or all on the new one. */
  async function during<T>(key: string, moved: boolean, work: () => Promise<T>): Promise<T> {
    const migration = await env.topology.beginMigration(key);
    if (moved) await migration.moveKeys();
    return work().finally(() => migration.finish());
  }

  describe.each([false, true])('and its keys have moved: %s', (moved) => {
    test.each(holdKinds)('the last $kind is released, and leaves nothing', async ({ open, rival }) => {
      const name = `{${env.name()}}`;
      const hold = await open(env.client(), name).lock();
      const left = await during(name, moved, () => hold.release().then(() => env.keys(`*${name}*`)));
      expect(left.filter((key) => !key.includes('lock_token'))).toEqual([]);
      expect(await isFree(rival(env.client(), name))).toBe(true);
    });

    test.each(['putAfter', 'getOrLoad'] as const)('%s stores its value', async (method) => {
      const cache = env.client().getCache(env.name(), { ttl: '1m' });
      const [started, row] = [deferred(), deferred<string>()];
      const call = cache[method]('key', () => (started.resolve(), row.promise));
      await started.promise;
      await during(cache.redisKey('key'), moved, () => (row.resolve('value'), call));
      expect(await cache.get('key')).toBe('value');
    });
  });

  test('for longer than commandTimeout, callers with time left wait, and releases count', async () => {
    const client = env.client(hasty);
    const tag = `{${env.name()}}`;
    const [semaphore, latch] = [client.getSemaphore(`${tag}stock`), client.getCountDownLatch(`${tag}gate`)];
    await until(() => client.connect().then(() => true));
    await Promise.all([semaphore.trySetPermits(1), latch.trySetCount(2)]);
    const patient = { waitTime: '60s' } as const;
    const [calls, failure] = await during(tag, false, async () => {
      const started = Promise.allSettled([
        ...holdKinds.map(({ kind, open }) => open(client, tag + kind).withLock(() => {}, patient)),
        ...limiterKinds.map(({ kind, open }) => open(client, tag + kind).acquire(patient)),
        semaphore.acquire(patient),
        semaphore.release(PERMITS),
        latch.countDown(),
      ]);
      return [started, await failureOf(client.getLock(`${tag}other`).lock({ waitTime: 2500 }))] as const;
    });
    expect(failure).toMatchObject(unavailable(/TRYAGAIN|ASK/));
    expect((await calls).filter(({ status }) => status === 'rejected')).toEqual([]);
    expect([await semaphore.availablePermits(), await latch.getCount()]).toEqual([PERMITS, 1]);
  });
});

describe('on one server', () => {
  const env = useRedis('standalone');

  test('a release and a count-down count once while it is out of memory', async () => {
    const client = env.client();
    const [semaphore, latch] = [client.getSemaphore('stock'), client.getCountDownLatch('gate')];
    await Promise.all([semaphore.trySetPermits(0), latch.trySetCount(2)]);
    const opened = await waiting('gate', () => latch.await());
    await env.admin.config('SET', 'maxmemory', 1);
    try {
      await expect(client.getLock('name').tryLock()).rejects.toThrow(/OOM/);
      await Promise.all([semaphore.release(), latch.countDown()]);
      expect([await semaphore.availablePermits(), await latch.getCount()]).toEqual([1, 1]);
      await latch.countDown();
      expect(await opened.outcome).toBe(true);
    } finally {
      await env.admin.config('SET', 'maxmemory', 0);
    }
  });

  test.each([false, true])(
    'connections dropped without a word cost no error (replicaSync %s)',
    async (replicaSync) => {
      const proxy = await env.proxy();
      const client: RedissonClient = env.client({ url: proxy.url, replicaSync });
      expect(await callEverything(client, 'before')).toEqual(everyCall('ok'));
      await client.getSemaphore('stock').trySetPermits(PERMITS);
      proxy.silence();
      proxy.heal();
      const [outcomes] = await Promise.all([
        callEverything(client, 'after'),
        client.getSemaphore('stock').acquire(),
      ]);
      expect(outcomes).toEqual(everyCall('ok'));
      expect(await client.getSemaphore('stock').availablePermits()).toBe(PERMITS - 1);
    },
  );

  test('a server that is only slow keeps its connection', async () => {
    const proxy = await env.proxy();
    const lock = env.client({ url: proxy.url, commandTimeout: '15s' }).getLock('name');
    await lock.isLocked();
    const before = await info(await env.topology.masterOf(''), 'total_connections_received');
    proxy.delayReplies(3500);
    await lock.lock();
    expect(await info(await env.topology.masterOf(''), 'total_connections_received')).not.toBe(before);
    expect(proxy.count('lock.acquire')).toBe(1);
  });

  // Redis 7.2.0 to 7.2.4 write these as 1e+9 when a script passes them on.
  test('round numbers reach Redis whole', async () => {
    const client = env.client();
    await client.getSemaphore('stock').trySetPermits(1e9);
    expect(await client.getSemaphore('stock').drainPermits()).toBe(1e9);
    await client.getFencedLock('ledger', { tokenTtl: '125d' }).withLock(() => {});
    expect(await env.admin.pttl('redisson_lock_token:{ledger}')).toBeGreaterThan(124 * 86_400_000);
  });
});
