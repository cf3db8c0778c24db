import { setImmediate as tick } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import {
  currentHold,
  LimitExceededError,
  LockLostError,
  LockNotAcquiredError,
  LockUpgradeError,
} from 'nestjs-redisson';
import { deferred, until } from '../support/until.js';
import { useRedis } from './use-redis.js';
import { aborted, blocked, failureOf, freezeUntil, range } from './helpers.js';

const redis = useRedis('standalone');

function setUp() {
  const name = redis.name();
  const [client, other] = [redis.client(), redis.client()];
  const sides = client.getReadWriteLock(name);
  return {
    name,
    client,
    other,
    lock: client.getLock(name),
    read: sides.readLock(),
    write: sides.writeLock(),
    rival: other.getLock(name),
    rivalRead: other.getReadWriteLock(name).readLock(),
  };
}

/** A body that notes the most copies of itself that ran at once. */
function overlapMeter() {
  let running = 0;
  const meter = {
    peak: 0,
    body: async () => {
      meter.peak = Math.max(meter.peak, ++running);
      await tick();
      running--;
    },
  };
  return meter;
}

describe('a call inside a live scope', () => {
  test('enters without asking Redis, and keeps the outer lease and token', async () => {
    const name = redis.name();
    const proxy = await redis.proxy();
    const client = redis.client({ url: proxy.url });
    const fenced = client.getFencedLock(name);
    const sides = client.getReadWriteLock(name);
    const nested = [
      fenced,
      client.getLock(name),
      client.getFairLock(name),
      sides.writeLock(),
      sides.readLock(),
    ];
    await fenced.withLock(
      async (outer) => {
        const sent = proxy.count();
        for (const lock of nested) {
          expect(await lock.withLock((hold) => hold.fencingToken, { leaseTime: 50 })).toBe(
            outer.fencingToken,
          );
          await (await lock.tryLock())!.release();
        }
        expect(proxy.count()).toBe(sent);
        expect(await redis.admin.pttl(name)).toBeGreaterThan(3_000_000);
      },
      { leaseTime: '1h' },
    );
  });

  test('does not enter from another client', async () => {
    const { lock, rival } = setUp();
    expect(await lock.withLock(() => rival.tryLock())).toBeNull();
  });

  test('enters through run(), but not under a bare hold', async () => {
    const { lock } = setUp();
    const hold = await lock.lock();
    expect(await lock.tryLock()).toBeNull();
    expect(await hold.run(() => lock.withLock(() => 'in', { waitTime: 0 }))).toBe('in');
    expect(await lock.tryLock()).toBeNull();
    await hold.release();
  });

  test('enters past other locks and timers, and two thousand deep', async () => {
    const { client, lock } = setUp();
    const descend = (depth: number): Promise<number> =>
      lock.withLock(async () => (depth === 0 ? 0 : 1 + (await descend(depth - 1))), { waitTime: 0 });
    const later = () => new Promise((resolve) => setTimeout(() => resolve(descend(2000))));
    expect(await lock.withLock(() => client.getLock('between').withLock(later))).toBe(2000);
    expect(await redis.keys()).toEqual([]);
  });
});

describe('siblings in one scope', () => {
  test('take turns in order, at every depth', async () => {
    const { lock } = setUp();
    const meter = overlapMeter();
    const order: string[] = [];
    const leaf = (label: string) => lock.withLock(() => meter.body().then(() => order.push(label)));
    const branch = (label: string) =>
      lock.withLock(() => Promise.all([leaf(`${label}1`), leaf(`${label}2`)]));
    await lock.withLock(() => Promise.all([branch('a'), leaf('b'), branch('c')]));
    expect(order).toEqual(['a1', 'a2', 'b', 'c1', 'c2']);
    expect(meter.peak).toBe(1);
  });

  test('take turns across separate run() calls of one hold', async () => {
    const { lock } = setUp();
    const meter = overlapMeter();
    await using hold = await lock.lock();
    await Promise.all(range(3).map(() => hold.run(() => lock.withLock(meter.body))));
    expect(meter.peak).toBe(1);
  });

  test.each(['read', 'write'] as const)('share a turn when they read, inside a %s hold', async (side) => {
    const locks = setUp();
    const meter = overlapMeter();
    await locks[side].withLock(() => Promise.all(range(3).map(() => locks.read.withLock(meter.body))));
    expect(meter.peak).toBe(3);
  });

  test('do not overlap when one reads and one writes', async () => {
    const { read, write } = setUp();
    const meter = overlapMeter();
    await write.withLock(() =>
      Promise.all([read, write, read, write].map((lock) => lock.withLock(meter.body))),
    );
    expect(meter.peak).toBe(1);
  });

  test('get their turn after one that throws', async () => {
    const { lock } = setUp();
    const outcomes = await lock.withLock(() =>
      Promise.allSettled([lock.withLock(() => Promise.reject(new Error('first'))), lock.withLock(() => 2)]),
    );
    expect(outcomes).toMatchObject([{ status: 'rejected' }, { value: 2 }]);
  });

  test('wait for a turn no longer than waitTime and signal allow', async () => {
    const { name, lock } = setUp();
    await lock.withLock(async () => {
      const first = await lock.lock();
      expect(await lock.tryLock()).toBeNull();
      await expect(lock.lock({ waitTime: 50 })).rejects.toBeInstanceOf(LockNotAcquiredError);
      const controller = new AbortController();
      const impatient = await blocked(name, () => lock.lock({ signal: controller.signal }));
      const patient = await blocked(name, () => lock.withLock(() => 'served'));
      controller.abort('enough');
      await expect(impatient.result).rejects.toBe('enough');
      await first.release();
      expect(await patient.result).toBe('served');
    });
    expect(await lock.isLocked()).toBe(false);
  });

  test('re-enter two names in opposite orders of writing without a deadlock', async () => {
    const { client } = setUp();
    const meter = overlapMeter();
    const both = (...names: string[]) =>
      client.getMultiLock(...names).withLock(meter.body, { waitTime: '5s' });
    await client.getMultiLock('a', 'b').withLock(() => Promise.all([both('a', 'b'), both('b', 'a')]));
    expect(meter.peak).toBe(1);
  });
});

describe('a task that outlives its scope', () => {
  test('acquires afresh', async () => {
    const { lock, rival } = setUp();
    const resume = deferred();
    const task = async () => {
      await resume.promise;
      return [currentHold(), await lock.tryLock()];
    };
    const { outcome } = await lock.withLock(() => ({ outcome: task() }));
    await rival.lock();
    resume.resolve();
    expect(await outcome).toEqual([undefined, null]);
  });

  test('acquires afresh after run() has ended, though the hold lives', async () => {
    const { lock } = setUp();
    const resume = deferred();
    await using hold = await lock.lock();
    const { outcome } = await hold.run(() => ({ outcome: resume.promise.then(() => lock.tryLock()) }));
    resume.resolve();
    expect(await outcome).toBeNull();
  });

  test('keeps the lock until it ends if it re-entered in time, as does one that waits its turn', async () => {
    const { lock, rival } = setUp();
    const gates = [deferred(), deferred()];
    const task = (gate: Promise<void>) =>
      lock.withLock(async (hold) => {
        await gate;
        return [hold.held, hold.signal.aborted, await lock.withLock(() => rival.tryLock(), { waitTime: 0 })];
      });
    const tasks = await lock.withLock(() => gates.map(({ promise }) => task(promise)));
    for (const [index, gate] of gates.entries()) {
      expect(await rival.tryLock()).toBeNull();
      gate.resolve();
      expect(await tasks[index]).toEqual([true, false, null]);
    }
    expect(await rival.tryLock()).not.toBeNull();
  });

  test('takes turns in the scope around the one that ended', async () => {
    const { lock } = setUp();
    const resume = deferred();
    await lock.withLock(async () => {
      const { outcome } = await lock.withLock(() => ({ outcome: resume.promise.then(() => lock.tryLock()) }));
      await lock.withLock(async () => {
        resume.resolve();
        expect(await outcome).toBeNull();
      });
    });
  });
});

describe('a lost hold', () => {
  test('refuses re-entry, though the lock is free', async () => {
    const { lock, read } = setUp();
    const hold = await lock.lock();
    await hold.run(async () => {
      await lock.forceUnlock();
      await expect(lock.withLock(() => 'ran')).rejects.toBeInstanceOf(LockLostError);
      await expect(read.tryLock()).rejects.toBeInstanceOf(LockLostError);
    });
    expect(await lock.isLocked()).toBe(false);
  });

  test('that was handed over after a forced unlock is told at the next renewal', async () => {
    const lock = redis.client({ lockWatchdogTimeout: '3s' }).getLock(redis.name());
    // On a busy machine the time for a hand-over can pass, and the second caller then asks Redis.
    const handed = await until(async () => {
      const [first, second] = [lock.lock(), lock.lock()];
      const hold = await first;
      await redis.admin.del(lock.name);
      await hold.release().catch(() => {});
      const next = await second;
      return (await lock.isLocked()) ? next.release() : next;
    });
    expect(String(await aborted(handed!.signal))).toContain('a forced unlock');
  });

  test('fails the nested calls that run or wait for a turn in it', async () => {
    const { name, lock } = setUp();
    const hold = await lock.lock();
    await hold.run(async () => {
      const running = failureOf(() => lock.withLock((inner) => aborted(inner.signal)));
      const waiting = await blocked(name, () => lock.withLock(() => 'ran'));
      await lock.forceUnlock();
      expect(await running).toBeInstanceOf(LockLostError);
      await expect(waiting.result).rejects.toBeInstanceOf(LockLostError);
    });
  });

  test('is released once when its own abort listener releases it too', async () => {
    const { name, client, lock, rival } = setUp();
    await lock.withLock(async () => {
      const inner = await client.getMultiLock(name, 'second').lock({ leaseTime: 2000 });
      let byListener: Promise<unknown> | undefined;
      inner.signal.addEventListener('abort', () => void (byListener = failureOf(() => inner.release())));
      freezeUntil(performance.now() + 2000);
      await inner.release();
      expect(await byListener).toBeInstanceOf(LockLostError);
      expect(await rival.tryLock()).toBeNull();
    });
  });

  test('calls its abort listeners outside the scope of whoever noticed the loss', async () => {
    const { client, lock } = setUp();
    const hold = await lock.lock();
    const seen: unknown[] = [];
    hold.signal.addEventListener('abort', () => seen.push(currentHold()?.name));
    await client.getLock('unrelated').withLock(() => lock.forceUnlock());
    expect(seen).toEqual([undefined]);
  });

  test('aborts a hold that is running inside it, but not one whose run() has ended', async () => {
    const { client, lock } = setUp();
    const [ended, running] = await Promise.all([client.getLock('a').lock(), client.getLock('b').lock()]);
    const signals = [ended.signal, running.signal];
    const around = lock.withLock(async () => {
      await ended.run(() => {});
      await running.run(() => lock.forceUnlock());
    });
    await expect(around).rejects.toBeInstanceOf(LockLostError);
    expect(signals.map((signal) => signal.aborted)).toEqual([false, true]);
  });

  test('does not abort the holds around it', async () => {
    const { client, lock } = setUp();
    await client.getLock('outer').withLock(async ({ signal }) => {
      await expect(lock.withLock(() => lock.forceUnlock())).rejects.toBeInstanceOf(LockLostError);
      expect(signal.aborted).toBe(false);
    });
  });
});

describe('reading and writing in one scope', () => {
  test('a writer may read, and still writes when that read ends', async () => {
    const { read, write, rivalRead } = setUp();
    await write.withLock(async () => {
      expect(await read.withLock(() => rivalRead.tryLock())).toBeNull();
      expect(await rivalRead.tryLock()).toBeNull();
    });
    expect(await redis.keys()).toEqual([]);
  });

  test('a read that outlives the write downgrades it, with no gap for a waiting writer', async () => {
    const { name, read, write, rival, rivalRead } = setUp();
    const writing = await write.lock();
    const reading = await writing.run(() => read.lock());
    const writer = await blocked(name, () => rival.lock());
    const reader = await blocked(name, () => rivalRead.lock({ waitTime: '10s' }));
    await writing.release();
    expect([writing.held, reading.held]).toEqual([false, true]);
    expect([await write.isLocked(), await read.isLocked()]).toEqual([false, true]);
    await (await reader.result).release();

    await expect(reading.run(() => write.lock())).rejects.toBeInstanceOf(LockUpgradeError);
    expect(await write.tryLock()).toBeNull();
    expect(writer.settled).toBe(false);
    await reading.release();
    await (await writer.result).release();
    expect(await redis.keys()).toEqual([]);
  });

  test('a reader may not write, by any kind of lock, and keeps its read', async () => {
    const { name, client, lock, read, write } = setUp();
    const writers = [write, lock, client.getFairLock(name), client.getFencedLock(name)];
    await read.withLock(async (hold) => {
      for (const writer of [...writers, client.getMultiLock('another', name)]) {
        const error = await failureOf(() => writer.lock());
        expect(error).toBeInstanceOf(LockUpgradeError);
        expect(error).toMatchObject({ code: 'LOCK_UPGRADE', detail: expect.stringContaining(name) });
        await expect(writer.tryLock()).rejects.toBeInstanceOf(LockUpgradeError);
      }
      expect(hold.held).toBe(true);
    });
    expect(await redis.keys()).toEqual([]);
  });

  test('a reader re-enters past a waiting writer', async () => {
    const { name, read, rival } = setUp();
    await read.withLock(async () => {
      await blocked(name, () => rival.lock());
      expect(await read.withLock(() => 'in', { waitTime: 0 })).toBe('in');
    });
  });
});

describe('a nested call of another kind', () => {
  test('fetches a token if it is fenced and the hold is not, once', async () => {
    const { name, client, other, lock } = setUp();
    const token = (of = client) => of.getFencedLock(name).withLock((hold) => hold.fencingToken);
    const before = await token(other);
    const [first, second] = await lock.withLock(async (outer) => {
      expect(outer.fencingToken).toBeUndefined();
      return [await token(), await token()];
    });
    expect(first).toBeGreaterThan(before);
    expect(second).toBe(first);
    expect(await token(other)).toBeGreaterThan(first!);
  });

  test('gets no token for a hold that Redis no longer has', async () => {
    const { name, client, lock, rival } = setUp();
    const hold = await lock.lock();
    await redis.admin.del(name);
    await rival.lock();
    await expect(hold.run(() => client.getFencedLock(name).lock())).rejects.toBeInstanceOf(LockLostError);
    expect(hold.held).toBe(false);
  });

  test('re-enters the names that are held, and takes and releases the rest', async () => {
    const { client, other } = setUp();
    const multi = client.getMultiLock('c', 'b', 'a');
    await client.getLock('b').withLock(async () => {
      expect(await multi.withLock(() => redis.keys())).toEqual(['a', 'b', 'c']);
      expect(await redis.keys()).toEqual(['b']);
      await other.getLock('c').lock();
      expect(await multi.tryLock()).toBeNull();
      expect(await redis.keys()).toEqual(['b', 'c']);
      expect(await client.getLock('b').withLock(() => 'in', { waitTime: 0 })).toBe('in');
    });
  });

  test("reuses its scope's permit, in turns, and takes only what it needs beyond it", async () => {
    const { name, client } = setUp();
    const semaphore = client.getPermitExpirableSemaphore(name, { permits: 3 });
    const available = () => semaphore.availablePermits();
    const meter = overlapMeter();
    await semaphore.withPermit(async () => {
      expect(await semaphore.withPermit(available)).toBe(2);
      await Promise.all(range(3).map(() => semaphore.withPermit(meter.body)));
      expect(await semaphore.withPermit(available, { permits: 3, waitTime: 0 })).toBe(0);
      expect(await available()).toBe(2);
      await using _turn = await semaphore.acquire();
      await expect(semaphore.acquire({ waitTime: 20 })).rejects.toBeInstanceOf(LimitExceededError);
    });
    expect(meter.peak).toBe(1);
    expect(await available()).toBe(3);
  });

  test('takes further permits ahead of a caller who waits for those it has', async () => {
    const { name, client } = setUp();
    const semaphore = client.getPermitExpirableSemaphore(name, { permits: 2 });
    const hold = await semaphore.acquire();
    const waiter = await blocked(name, () => semaphore.withPermit(() => 'last', { permits: 2 }));
    expect(await hold.run(() => semaphore.withPermit(() => 'in', { permits: 2, waitTime: '5s' }))).toBe('in');
    await hold.release();
    expect(await waiter.result).toBe('last');
  });

  test('does not mistake a permit for the lock of the same name', async () => {
    const { name, client, lock, rival } = setUp();
    await rival.lock();
    const semaphore = client.getPermitExpirableSemaphore(name, { permits: 1 });
    expect(await semaphore.withPermit(() => lock.tryLock())).toBeNull();
  });
});

test('waiting over 5 s behind a bare hold of this process logs one warning that points to run()', async () => {
  const { client, other } = setUp();
  const about = (name: string) => redis.logs.filter((line) => line.includes(`"${name}"`));
  const finish = deferred();
  await client.getLock('bare').lock();
  await client.getPermitExpirableSemaphore('permit', { permits: 1 }).acquire();
  await client.getReadWriteLock('read').readLock().lock();
  await other.getLock('remote').lock();
  const scoped = client.getLock('scoped').withLock(() => finish.promise);

  const started = performance.now();
  const waits = Promise.all([
    ...['bare', 'bare', 'read', 'remote', 'scoped'].map((name) =>
      client.getLock(name).tryLock({ waitTime: 6500 }),
    ),
    client.getPermitExpirableSemaphore('permit', { permits: 1 }).tryAcquire({ waitTime: 6500 }),
  ]);
  await until(() => redis.logs.length > 0);
  expect(performance.now() - started).toBeGreaterThanOrEqual(5000);
  await waits;
  finish.resolve();
  await scoped;
  for (const name of ['bare', 'read']) expect(about(name)).toEqual([expect.stringContaining('run()')]);
  expect([...about('remote'), ...about('scoped')].join()).not.toContain('run()');
  expect(about('permit')).toEqual([expect.stringContaining('run()')]);
});
