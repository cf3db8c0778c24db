import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { setImmediate as tick, setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import { currentHold, detached, LockLostError, unitOfWork } from 'nestjs-redisson';
import { aborted, blocked, freezeUntil, range } from '../locks/helpers.js';
import { useRedis } from '../locks/use-redis.js';
import { deferred } from '../support/until.js';
import { across, useBackends } from './backends.js';
import { kinds, lockKinds } from './kinds.js';

const redis = useRedis();
const backends = useBackends(redis);
const exclusiveKinds = lockKinds.filter(({ shared }) => !shared);
const nothing = () => {};

describe.each(across(backends, exclusiveKinds))(
  'in a unit of work, a %s on %s',
  (_kind, _backend, kind, on) => {
    const open = () => ({ lock: kind.open(on.client(), 'a'), theirs: kind.open(on.client(), 'a') });

    test.each(['commits', 'rolls back'])('is kept until the unit %s', async (ending) => {
      const { lock, theirs } = open();
      const outcome = unitOfWork(async () => {
        await lock.withLock(nothing);
        expect([await theirs.tryLock(), currentHold()]).toEqual([null, undefined]);
        await lock.withLock((hold) => hold.release(), { waitTime: 0 });
        expect(await theirs.tryLock()).toBeNull();
        if (ending === 'rolls back') throw new Error(ending);
        return ending;
      });
      expect(await outcome.catch((error: Error) => error.message)).toBe(ending);
      expect(await theirs.tryLock()).not.toBeNull();
    });

    test('is taken once by siblings, who take turns in the order made', async () => {
      const { lock, theirs } = open();
      const steps: number[] = [];
      const earlier = await theirs.lock();
      const step = (n: number) => lock.withLock(async () => steps.push(n) && steps.push(await tick(n)));
      const unit = await blocked('a', () => unitOfWork(() => Promise.all(range(3).map(step))));
      await earlier.release();
      await unit.result;
      expect(steps).toEqual([0, 0, 1, 1, 2, 2]);
      expect(await lock.isLocked()).toBe(false);
    });

    test('that is evicted or runs out fails confirm() and aborts the signal', async () => {
      const { lock } = open();
      for (const leaseTime of [undefined, '1m', 1500]) {
        const unit = unitOfWork(async ({ signal, confirm }) => {
          await lock.withLock(nothing, { leaseTime });
          await (leaseTime === 1500 ? aborted(signal) : on.evict(kind, 'a'));
          await confirm().finally(() => expect(signal.reason).toBeInstanceOf(LockLostError));
        });
        await expect(unit).rejects.toThrow(LockLostError);
      }
    });
  },
);

describe.each(backends)('a unit of work on $backend', (on) => {
  const lockOf = (name = 'a') => on.client().getLock(name);

  test('keeps no read lock, permit or bare hold, so it can read a name and then write it', async () => {
    const client = on.client();
    const guards = kinds.filter(({ kind }) => /read|permit/.test(kind)).map(({ open }) => open(client, 'a'));
    await unitOfWork(async () => {
      for (const guard of guards) await guard.withLock(nothing);
      await (await client.getLock('a').lock()).release();
      expect(await on.keys()).toEqual([]);
      await client.getLock('a').withLock(nothing, { waitTime: 0 });
      await guards[0]!.withLock(nothing, { waitTime: 0 });
    });
  });

  test('lets a sibling that reads, or that wants more names, into a lock that it has just taken', async () => {
    const client = on.client();
    const earlier = await lockOf().lock();
    const locks = [
      client.getLock('a'),
      client.getReadWriteLock('a').readLock(),
      client.getMultiLock('0', 'a'),
    ];
    const all = () => Promise.all(locks.map((lock) => lock.withLock(() => lock.name, { waitTime: '10s' })));
    const unit = await blocked('a', () => unitOfWork(all));
    await earlier.release();
    expect(await unit.result).toEqual(['a', 'a', '0, a']);
  });

  test('keeps a lock that it re-entered under a bare hold, though that is released', async () => {
    const lock = lockOf();
    await unitOfWork(async () => {
      const bare = await lock.lock();
      for (const _ of range(2)) await bare.run(() => lock.withLock(nothing, { waitTime: 0 }));
      await bare.release();
      expect(await lock.isLocked()).toBe(true);
    });
    expect(await lock.isLocked()).toBe(false);
  });

  test('keeps what a nested unit took, whether that succeeded or not', async () => {
    const [a, b] = [lockOf('a'), lockOf('b')];
    await unitOfWork(async () => {
      await unitOfWork(() => a.withLock(nothing));
      await unitOfWork(() => b.withLock(() => Promise.reject(new Error('savepoint')))).catch(nothing);
      expect([await a.isLocked(), await b.isLocked()]).toEqual([true, true]);
      await a.withLock(nothing, { waitTime: 0 });
    });
    expect(await on.keys()).toEqual([]);
  });

  test.each(['a unit', 'the same lock'])('excludes another that runs beside it inside %s', async (outer) => {
    const lock = lockOf();
    let row = 0;
    const transaction = () =>
      unitOfWork(async () => {
        const changed = await lock.withLock(() => row + 1);
        row = await tick(changed);
      });
    const three = () => Promise.all(range(3).map(transaction));
    await (outer === 'a unit' ? unitOfWork(three) : lock.withLock(three));
    expect(row).toBe(3);
  });

  test('leaves a task that outlives it outside, but an inner unit keeps its locks', async () => {
    const [a, b] = [lockOf('a'), lockOf('b')];
    const [ended, taken] = [deferred(), deferred()];
    const tasks = await unitOfWork(async () => {
      const inner = unitOfWork(() => b.withLock(() => taken.resolve()).then(() => ended.promise));
      await taken.promise;
      return { inner, plain: ended.promise.then(() => a.withLock(nothing)).then(() => a.isLocked()) };
    });
    expect(await b.isLocked()).toBe(true);
    ended.resolve();
    await tasks.inner;
    expect([await tasks.plain, await b.isLocked()]).toEqual([false, false]);
  });

  test('has no say over a detached task, which waits for it like any other caller', async () => {
    const lock = lockOf();
    let stock = 100;
    const subtract = (amount: number) => lock.withLock(async () => (stock = await tick(stock - amount)));
    const { task } = await unitOfWork(() =>
      lock.withLock(async () => {
        const read = stock;
        expect(detached(currentHold)).toBeUndefined();
        const waiter = await blocked('a', () => detached(() => subtract(1)));
        stock = read - 10;
        return { task: waiter.result };
      }),
    );
    expect(await task).toBe(89);
  });

  test('fails confirm() when a hold around it is gone', async () => {
    const work = () =>
      unitOfWork(({ confirm }) =>
        on
          .evict(kinds[0]!, 'a')
          .then(confirm)
          .then(() => (committed = true)),
      );
    let committed = false;
    await expect(lockOf().withLock(work)).rejects.toThrow(LockLostError);
    expect(committed).toBe(false);
  });

  test.each(['inside', 'around'])(
    'does not fail for a lock %s it that is lost after the commit',
    async (where) => {
      const lock = lockOf();
      const work = () =>
        unitOfWork(async ({ confirm }) => {
          await lock.withLock(nothing);
          await confirm();
          await on.evict(kinds[0]!, 'a');
          return 'committed';
        });
      expect(await (where === 'around' ? lock.withLock(work) : work())).toBe('committed');
      expect(on.logs.join()).toContain('was lost');
    },
  );

  test('does not take a savepoint for the commit', async () => {
    const read = on.client().getReadWriteLock('a').readLock();
    const savepointThenLoss = () =>
      unitOfWork(({ confirm }) => confirm()).then(() => on.evict(kinds[0]!, 'a'));
    await expect(unitOfWork(() => read.withLock(savepointThenLoss))).rejects.toThrow(LockLostError);
  });

  test('knows that a kept lock has run out, though no timer could run', async () => {
    const isAborted = await unitOfWork(async (unit) => {
      await lockOf().withLock(nothing, { leaseTime: 1000 });
      freezeUntil(performance.now() + 1000);
      return unit.signal.aborted;
    });
    expect(isAborted).toBe(true);
  });

  test('reports a loss that Node wrapped in an AbortError', async () => {
    const unit = unitOfWork(async ({ signal }) => {
      await lockOf().withLock(nothing, { leaseTime: 1000 });
      await sleep(60_000, undefined, { signal });
    });
    await expect(unit).rejects.toThrow(LockLostError);
  });

  test.each([
    ['writeLock', 'writeLock'],
    ['writeLock', 'readLock'],
    ['readLock', 'writeLock'],
  ] as const)(
    'gets its %s before an earlier local %s that has no connection yet',
    async (inside, outside) => {
      const lock = on.client().getReadWriteLock('a');
      const earlier = await lockOf().lock();
      const order: string[] = [];
      const first = await blocked('a', () => lock[outside]().withLock(() => order.push('outside')));
      const unit = () =>
        blocked('a', () => unitOfWork(() => lock[inside]().withLock(() => order.push('unit'))));
      const waiters = [first, await unit(), await unit()];
      await earlier.release();
      await Promise.all(waiters.map(({ result }) => result));
      expect(order).toEqual(['unit', 'unit', 'outside']);
    },
  );

  test('keeps its place in a fair lock', async () => {
    const lock = on.client().getFairLock('a');
    const earlier = await lock.lock();
    const order: string[] = [];
    const first = await blocked('a', () => lock.withLock(() => order.push('outside')));
    const second = await blocked('a', () => unitOfWork(() => lock.withLock(() => order.push('unit'))));
    await earlier.release();
    await Promise.all([first.result, second.result]);
    expect(order).toEqual(['outside', 'unit']);
  });

  test('publishes the release of a kept lock when it ends', async () => {
    const steps: string[] = [];
    const listener = () => steps.push('released');
    subscribe('nestjs-redisson:released', listener);
    await unitOfWork(() =>
      lockOf()
        .withLock(nothing)
        .then(() => steps.push('commit')),
    );
    unsubscribe('nestjs-redisson:released', listener);
    expect(steps).toEqual(['commit', 'released']);
  });
});
