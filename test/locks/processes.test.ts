import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { kinds } from '../contract/kinds.js';
import { until } from '../support/until.js';
import { useRedis } from './use-redis.js';
import { blocked, range } from './helpers.js';

const JOBS = 'locks/jobs.js';
const redis = useRedis();

test('4 processes with 50 tasks each lose no update, under any exclusive hold', async () => {
  const workers = await Promise.all(range(4).map(() => redis.spawn(JOBS)));
  const totals: Record<string, string | null> = {};
  const exclusive = kinds.filter(({ shared }) => !shared).map(({ kind }) => kind);
  for (const kind of exclusive) {
    const name = redis.name();
    await Promise.all(workers.map((worker) => worker.run('increment', kind, name, 50)));
    totals[kind] = await redis.admin.get(`counter:${name}`);
  }
  expect(totals).toEqual(Object.fromEntries(exclusive.map((kind) => [kind, '200'])));
});

test('work of twice the watchdog time-out keeps the lock, whose TTL is reset every third of it', async () => {
  const watchdog = 2100;
  const name = redis.name();
  const worker = await redis.spawn(JOBS, { lockWatchdogTimeout: watchdog });
  const rival = redis.client().getLock(name);
  const work = worker.run('hold', 'lock', name);
  await worker.event(`held ${name}`);

  const expiries: number[] = [];
  const end = performance.now() + 2 * watchdog;
  while (performance.now() < end) {
    expect(await rival.tryLock()).toBeNull();
    const [[, time], [, ttl]] = (await redis.admin
      .multi()
      .eval("local t = redis.call('TIME') return t[1] * 1000 + math.floor(t[2] / 1000)", 1, name)
      .pttl(name)
      .exec()) as [[null, number], [null, number]];
    expect(ttl).toBeLessThanOrEqual(watchdog);
    if (time + ttl > (expiries.at(-1) ?? 0) + 100) expiries.push(time + ttl);
    await sleep(25);
  }
  const gaps = expiries.slice(1).map((expiry, index) => expiry - expiries[index]!);
  const median = gaps.sort((a, b) => a - b)[gaps.length >> 1]!;
  expect(median / watchdog).toBeGreaterThan(0.26);
  expect(median / watchdog).toBeLessThan(0.45);

  worker.signal('release');
  await work;
  expect(await rival.tryLock()).not.toBeNull();
});

test('a killed holder frees any hold within one lease, and a waiter then runs', async () => {
  const lease = 3000;
  const worker = await redis.spawn(JOBS, { lockWatchdogTimeout: lease });
  const client = redis.client();
  const waiters = await Promise.all(
    kinds.map(async ({ kind, rival }) => {
      const name = redis.name();
      worker.start('hold', kind, name);
      await worker.event(`held ${name}`);
      return blocked(name, () => rival(client, name).lock());
    }),
  );
  expect(waiters.filter((waiter) => waiter.settled)).toEqual([]);
  await worker.kill();
  const killedAt = performance.now();
  const holds = await Promise.all(waiters.map((waiter) => waiter.result));
  expect(performance.now() - killedAt).toBeLessThan(lease + 2000);
  expect(holds.map((hold) => hold.held)).toEqual(kinds.map(() => true));
});

test("a holder that overruns its leaseTime gets LockLostError, and leaves the next holder's lock alone", async () => {
  const name = redis.name();
  const worker = await redis.spawn(JOBS, { lockWatchdogTimeout: 300 });
  const work = worker.run('hold', 'lock', name, { leaseTime: 700 });
  await worker.event(`held ${name}`);
  const next = await redis.client().getLock(name).lock({ waitTime: '10s' });
  const stored = await redis.admin.hgetall(name);

  worker.signal('release');
  await expect(work).rejects.toMatchObject({ name: 'LockLostError', code: 'LOCK_LOST' });
  expect(await worker.close()).toBe(0);
  expect(await redis.admin.hgetall(name)).toEqual(stored);
  expect(await redis.admin.pttl(name)).toBeGreaterThan(15_000);
  await next.release();
});

test('readers in two processes share, and a writer waits for both', async () => {
  const name = redis.name();
  const readers = await Promise.all(range(2).map(() => redis.spawn(JOBS)));
  const reads = readers.map((reader) => reader.run('hold', 'read lock', name));
  await Promise.all(readers.map((reader) => reader.event(`held ${name}`)));
  const lock = redis.client().getReadWriteLock(name);
  const writer = await blocked(name, () => lock.writeLock().lock());

  readers[0]!.signal('release');
  await reads[0];
  expect(await lock.writeLock().tryLock({ waitTime: 100 })).toBeNull();
  expect(writer.settled).toBe(false);
  readers[1]!.signal('release');
  await reads[1];
  const hold = await writer.result;

  const late = readers[0]!.run('hold', 'read lock', name, { waitTime: 100 });
  await expect(late).rejects.toMatchObject({ code: 'LOCK_NOT_ACQUIRED' });
  await hold.release();
});

test('no kind of caller starves while other processes keep the lock busy', async () => {
  const workers = await Promise.all(range(2).map(() => redis.spawn(JOBS)));
  const client = redis.client();
  for (const busy of ['read lock', 'write lock']) {
    const name = redis.name();
    for (const worker of workers) worker.start('churn', busy, name);
    await Promise.all(workers.map((worker) => worker.event('busy')));
    const lock = client.getReadWriteLock(name);
    for (const _ of range(3)) {
      for (const ours of [lock.writeLock(), lock.readLock(), client.getFairLock(name)]) {
        expect(await ours.withLock(() => 'served', { waitTime: '5s' })).toBe('served');
      }
    }
  }
  expect(workers.map((worker) => worker.stderr)).toEqual(['', '']);
});

test('a dead reader blocks a writer no longer than the living ones do, and a dead waiter not for long', async () => {
  const [read, awaited] = [redis.name(), redis.name()];
  const worker = await redis.spawn(JOBS, { lockWatchdogTimeout: 1000 });
  const client = redis.client();
  const lock = client.getReadWriteLock(read);
  const living = await lock.readLock().lock();
  const ours = await client.getLock(awaited).lock();
  worker.start('hold', 'read lock', read);
  worker.start('hold', 'write lock', awaited);
  await worker.event(`held ${read}`);
  await until(async () => (await client.inspect(awaited)).waiting === 1);
  await worker.kill();

  await ours.release();
  expect(await client.getLock(awaited).tryLock({ waitTime: '5s' })).not.toBeNull();

  // The living reader's lease of 30 s keeps the dead one's field in the hash.
  await until(async () => (await redis.keys('*rwlock_timeout*')).length === 1);
  expect(await lock.writeLock().tryLock()).toBeNull();
  await living.release();
  expect(await lock.writeLock().tryLock()).not.toBeNull();
});

test('fencing tokens grow in the order in which processes hold the lock', async () => {
  const name = redis.name();
  const workers = await Promise.all(range(2).map(() => redis.spawn(JOBS)));
  await Promise.all(workers.map((worker) => worker.run('recordTokens', name, 50)));
  const tokens = (await redis.admin.lrange(`tokens:${name}`, 0, -1)).map(Number);
  expect(new Set(tokens).size).toBe(100);
  expect(tokens).toEqual(tokens.toSorted((a, b) => a - b));
});
