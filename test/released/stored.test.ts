import { expect, it } from '@jest/globals';
import type { LockInfo } from 'nestjs-redisson';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { BOTH_WAYS, eachWay, LOCKS, PATIENTLY, type Taken } from './versions.js';

const redis = useRedis();
const HOUR = 3_600_000;

eachWay(redis, { polling: true, ways: [...BOTH_WAYS, ['0.1.0', 'current']] }, (versions) => {
  it.each(LOCKS)("shows the holder, lease and waiter of a's %s", async (kind) => {
    const { a, b } = versions;
    const name = versions.name();
    const { id } = await a.run<Taken>('take', kind, name, { leaseTime: HOUR });
    const waiting = a.run<Taken>('take', 'fair', name, PATIENTLY);
    const own = await until(async () => {
      const info = await a.run<LockInfo>('inspect', name);
      return info.waiting === 1 && info;
    });

    const seen = await until(async () => {
      const info = await b.run<LockInfo>('inspect', name);
      return info.waiting === 1 && info;
    });
    const { host } = own.holders[0]!;
    expect(seen).toMatchObject({
      name,
      mode: kind === 'read' ? 'read' : 'write',
      holders: [
        { id: own.holders[0]!.id, client: 'nestjs-redisson', host, pid: a.pid, age: expect.any(Number) },
      ],
      waiters: [{ host, pid: a.pid, mode: 'write' }],
    });
    expect(seen.ttl).toBeGreaterThan(HOUR - 60_000);
    expect(seen.ttl).toBeLessThanOrEqual(HOUR);
    expect(await b.run('call', ['getLock', name], 'isLocked')).toBe(true);
    expect(await b.run('call', ['getLock', name], 'remainTimeToLive')).toBeGreaterThan(HOUR - 60_000);
    expect((await b.run<LockInfo[]>('listLocks')).map((lock) => lock.name)).toEqual(
      kind === 'multi' ? [name, `${name}:other`] : [name],
    );

    await a.run('release', id);
    await a.run('release', (await waiting).id);
    expect(await b.run('inspect', name)).toMatchObject({ mode: 'free', holders: [], waiting: 0 });
  });

  it.each(['lock', 'read', 'permit'])("takes over when the lease of a's %s runs out", async (kind) => {
    const { a, b } = versions;
    const name = versions.name();
    await until(() => a.run('take', kind, name, { leaseTime: 200 }));
    expect(await b.run('take', kind === 'read' ? 'write' : kind, name, { waitTime: '20s' })).not.toBeNull();
  });

  it("keeps a's longer read lease when b's reader leaves", async () => {
    const { a, b } = versions;
    const name = versions.name();
    await a.run('take', 'read', name, { leaseTime: HOUR });
    await b.run('release', (await b.run<Taken>('take', 'read', name)).id);
    const { holders, ttl } = await b.run<LockInfo>('inspect', name);
    expect(holders).toMatchObject([{ pid: a.pid }]);
    expect(ttl).toBeGreaterThan(HOUR - 60_000);
  });

  it("continues a's fencing counter", async () => {
    const { a, b } = versions;
    const name = versions.name();
    const tokenOf = async (worker) => {
      const { id, token } = await worker.run('take', 'fenced', name);
      await worker.run('release', id);
      return token;
    };
    const first = await tokenOf(a);
    // Tokens follow the clock, so only a counter that is ahead of it shows whether it is read.
    const counters = await redis.keys('*redisson_lock_token*');
    expect(counters).toHaveLength(1);
    const ahead = await redis.admin.incrby(counters[0]!, 1e12);
    expect(ahead).toBe(first + 1e12);
    expect([await tokenOf(b), await tokenOf(a)]).toEqual([ahead + 1, ahead + 2]);
  });

  it("counts a's expirable permits", async () => {
    const { a, b } = versions;
    const name = versions.name();
    const available = () =>
      b.run('call', ['getPermitExpirableSemaphore', name, { permits: 3 }], 'availablePermits');
    const { id } = await a.run<Taken>('take', 'permit', name);
    expect(await available()).toBe(1);
    expect(await b.run('take', 'permit', name, { permits: 1 })).not.toBeNull();
    expect(await available()).toBe(0);
    await a.run('release', id);
    expect(await available()).toBe(2);
  });

  it("continues a's semaphore, even from below zero", async () => {
    const { a, b } = versions;
    const semaphore = ['getSemaphore', versions.name()];
    await a.run('call', semaphore, 'trySetPermits', 5);
    await a.run('call', semaphore, 'acquire', { permits: 2 });
    expect(await b.run('call', semaphore, 'trySetPermits', 9)).toBe(false);
    expect(await b.run('call', semaphore, 'drainPermits')).toBe(3);
    await a.run('call', semaphore, 'addPermits', -4);
    expect(await b.run('call', semaphore, 'availablePermits')).toBe(-4);
    expect(await b.run('call', semaphore, 'delete')).toBe(true);
    expect(await a.run('call', semaphore, 'trySetPermits', 1)).toBe(true);
  });

  it("continues a's latch", async () => {
    const { a, b } = versions;
    const latch = ['getCountDownLatch', versions.name()];
    await a.run('call', latch, 'trySetCount', 3);
    await a.run('call', latch, 'countDown');
    expect(await b.run('call', latch, 'trySetCount', 9)).toBe(false);
    expect(await b.run('call', latch, 'getCount')).toBe(2);
    await b.run('call', latch, 'countDown');
    expect(await a.run('call', latch, 'getCount')).toBe(1);
  });

  it.each([
    ['sliding window', { rate: 5, per: '1h' }],
    ['GCRA', { rate: 2, per: '1h', burst: 5 }],
  ])('counts what a took from a %s', async (_, rule) => {
    const { a, b } = versions;
    const limiter = ['getRateLimiter', versions.name(), rule];
    await a.run('call', limiter, 'acquire', { permits: 2 });
    await a.run('call', limiter, 'acquire');
    expect(await b.run('call', limiter, 'availablePermits')).toBe(2);
    expect(await b.run('call', limiter, 'tryAcquire', { permits: 3 })).toBe(false);
    expect(await b.run('call', limiter, 'tryAcquire', { permits: 2 })).toBe(true);
    expect(await a.run('call', limiter, 'tryAcquire')).toBe(false);
  });

  it.each(['getOrLoad', 'putAfter'])('reads every kind of value that a cached by %s', async (step) => {
    const { a, b } = versions;
    const name = `${versions.name()}:%`;
    const values = [undefined, null, false, 0, -1.5, '', '\0fill', 'é😀"\n', [], { a: [1, { b: null }] }];
    for (const [index, value] of [...values, 'x'.repeat(200_000)].entries()) {
      const key = `{%:${index}}é`;
      await a.run('cache', step, name, key, { value });
      expect(await b.run('cache', 'getOrLoad', name, key, { value: 'a miss' })).toEqual({ value });
    }
  });
});
