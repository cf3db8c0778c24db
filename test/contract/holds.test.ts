import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { getEventListeners } from 'node:events';
import { setImmediate as tick, setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import { currentHold, type Hold, LockLostError } from 'nestjs-redisson';
import { aborted, blocked, failureOf, range } from '../locks/helpers.js';
import { deferred, until } from '../support/until.js';
import { useRedis } from '../locks/use-redis.js';
import { across, type Backend, useBackends } from './backends.js';
import { type Guard, type Kind, kinds, lockKinds } from './kinds.js';

const redis = useRedis();
const backends = useBackends(redis);

function contest<G extends Guard>(
  kind: Kind & { open: (...args: Parameters<Kind['open']>) => G },
  on: Backend,
) {
  const name = redis.name();
  const [client, other] = [on.client(), on.client()];
  const evict = () => on.evict(kind, name);
  const open: (...args: Parameters<Kind['open']>) => G = kind.open;
  return { name, client, other, guard: open(client, name), rival: kind.rival(other, name), evict };
}

const leftovers = async (on: Backend) =>
  (await on.keys()).filter((key) => !key.startsWith('redisson_lock_token:'));

describe.each(across(backends, kinds))('%s on %s', (_kind, _backend, kind, on) => {
  test('is taken and released again and again, and leaves nothing behind', async () => {
    const { name, other, guard } = contest(kind, on);
    const states = () => Promise.all([guard.isLocked(), kind.open(other, name).isLocked()]);
    for (const _ of range(3)) {
      const hold = await guard.lock();
      expect(hold.name).toBe(hold.names.join(', '));
      expect(hold.names).toContain(name);
      expect(hold.held).toBe(true);
      expect(await states()).toEqual([true, true]);
      await hold.release();
      expect(hold.held).toBe(false);
      expect(hold.signal.aborted).toBe(false);
      expect(await states()).toEqual([false, false]);
    }
    expect(await leftovers(on)).toEqual([]);
    expect(on.logs).toEqual([]);
  });

  test('belongs to one acquisition, not to the client or the object', async () => {
    const { name, client, guard, rival } = contest(kind, on);
    await guard.lock();
    expect(await rival.tryLock()).toBeNull();
    expect(await kind.rival(client, name).tryLock()).toBeNull();
    expect((await guard.tryLock()) !== null).toBe(kind.shared);
    expect(await kind.rival(client, redis.name()).tryLock()).not.toBeNull();
  });

  test('tryLock makes one attempt, whatever the default waitTime, and leaves no trace', async () => {
    const { name, rival } = contest(kind, on);
    const guard = kind.open(on.client({ waitTime: '1h' }), name);
    const theirs = await rival.lock();
    expect(await guard.tryLock()).toBeNull();
    await theirs.release();
    expect(await leftovers(on)).toEqual([]);
    expect((await guard.tryLock())?.held).toBe(true);
  });

  test('has one winner among attempts that do not wait', async () => {
    const { name, guard, rival } = contest(kind, on);
    const guards = [guard, rival, kind.rival(on.client(), name)];
    await Promise.all(guards.map((each) => each.isLocked()));
    const holds = await Promise.all(guards.map((each) => each.tryLock()));
    expect(holds.filter((hold) => hold !== null)).toHaveLength(1);
  });

  test('a timed wait gives up, no sooner than asked, and blocks nobody afterwards', async () => {
    const { name, guard, rival } = contest(kind, on);
    const theirs = await rival.lock();
    let ran = false;
    const started = performance.now();
    const timed = async (call: Promise<unknown>) => {
      const outcome = await call.catch((error: unknown) => error);
      expect(performance.now() - started).toBeGreaterThanOrEqual(100);
      expect(performance.now() - started).toBeLessThan(5000);
      return outcome;
    };
    const [tried, ...refused] = await Promise.all([
      timed(guard.tryLock({ waitTime: 100 })),
      timed(guard.lock({ waitTime: '100ms' })),
      timed(guard.withLock(() => (ran = true), { waitTime: 100 })),
      timed(kind.open(on.client({ waitTime: 100 }), name).lock()),
    ]);
    expect(tried).toBeNull();
    for (const error of refused) {
      expect(error).toBeInstanceOf(kind.busy);
      expect(error).toMatchObject({ code: kind.busy.code, detail: expect.stringContaining(name) });
    }
    expect(ran).toBe(false);
    await theirs.release();
    expect(await rival.tryLock()).not.toBeNull();
  });

  test('a release wakes the waiter, which does not have to poll', async () => {
    const { name, guard, rival } = contest(kind, on);
    let hold = await guard.lock();
    const started = performance.now();
    for (const round of range(10)) {
      const waiter = await blocked(name, () => (round % 2 ? guard : rival).lock());
      await guard.isLocked();
      expect(waiter.settled).toBe(false);
      await hold.release();
      hold = await waiter.result;
    }
    // Waiters also ask once a second, which would make this ten seconds.
    expect(performance.now() - started).toBeLessThan(5000);
  });

  test('an aborted wait rejects with the reason, and the next waiter is served', async () => {
    const { name, guard, rival } = contest(kind, on);
    const theirs = await rival.lock();
    const controller = new AbortController();
    const reason = new Error('the caller left');
    const first = await blocked(name, () => guard.lock({ signal: controller.signal }));
    const second = await blocked(name, () => guard.withLock(() => 'served'));
    controller.abort(reason);
    await expect(first.result).rejects.toBe(reason);
    await theirs.release();
    expect(await second.result).toBe('served');
    expect(await guard.isLocked()).toBe(false);
  });

  test('a signal that is already aborted takes nothing, even when free', async () => {
    const { guard } = contest(kind, on);
    const signal = AbortSignal.abort('too late');
    await expect(guard.lock({ signal })).rejects.toBe('too late');
    await expect(guard.tryLock({ signal })).rejects.toBe('too late');
    await expect(guard.withLock(() => 'ran', { signal })).rejects.toBe('too late');
    expect(await on.keys()).toEqual([]);
  });

  test('a grant that crosses an abort is given back', async () => {
    const { guard, rival } = contest(kind, on);
    await guard.withLock(() => {});
    const controller = new AbortController();
    const attempt = guard.lock({ signal: controller.signal });
    controller.abort('gone');
    await expect(attempt).rejects.toBe('gone');
    await guard.isLocked();
    expect(await rival.tryLock({ waitTime: '10s' })).not.toBeNull();
  });

  test('the signal of a wait has no say once the wait is over', async () => {
    const { name, guard, rival } = contest(kind, on);
    const controller = new AbortController();
    const theirs = await rival.lock();
    const waiter = await blocked(name, () => guard.lock({ signal: controller.signal }));
    await theirs.release();
    const hold = await waiter.result;
    expect(getEventListeners(controller.signal, 'abort')).toEqual([]);
    controller.abort();
    expect(await rival.tryLock()).toBeNull();
    expect([hold.held, hold.signal.aborted]).toEqual([true, false]);
  });

  test('a second release does nothing, even to a local successor', async () => {
    const { name, client, guard, rival } = contest(kind, on);
    const hold = await guard.lock();
    const next = await blocked(name, () => kind.rival(client, name).lock());
    await Promise.all([hold.release(), hold.release()]);
    const successor = await next.result;
    await hold.release();
    expect([hold.held, successor.held]).toEqual([false, true]);
    expect(await rival.tryLock()).toBeNull();
    await successor.release();
  });

  test('`await using` releases at the end of the block, also after a throw', async () => {
    const { guard } = contest(kind, on);
    const failure = new Error('in the block');
    const work = async (fails: boolean) => {
      await using hold = await guard.lock();
      expect([hold.held, await guard.isLocked()]).toEqual([true, true]);
      if (fails) throw failure;
    };
    await work(false);
    expect(await guard.isLocked()).toBe(false);
    await expect(work(true)).rejects.toBe(failure);
    expect(await guard.isLocked()).toBe(false);
  });

  test("withLock passes on the body's result or error, and has released by then", async () => {
    const { guard, rival } = contest(kind, on);
    const failure = new Error('in the body');
    expect(await guard.withLock(() => rival.tryLock())).toBeNull();
    expect(await guard.withLock(() => 42)).toBe(42);
    await expect(guard.withLock(() => Promise.reject(failure))).rejects.toBe(failure);
    const throwing = () => {
      throw failure;
    };
    await expect(guard.withLock(throwing)).rejects.toBe(failure);
    expect(await rival.tryLock()).not.toBeNull();
  });

  test("withLock reports a lost hold, unless the body's own error comes first", async () => {
    const { guard, evict } = contest(kind, on);
    const failure = new Error('in the body');
    await expect(guard.withLock(evict)).rejects.toBeInstanceOf(LockLostError);
    await expect(guard.withLock(() => evict().then(() => Promise.reject(failure)))).rejects.toBe(failure);
  });

  test('withLock reports the loss when its signal aborts a Node call, and leaves other aborts alone', async () => {
    const { guard } = contest(kind, on);
    const overrun = guard.withLock(({ signal }) => sleep(60_000, undefined, { signal }), { leaseTime: 500 });
    await expect(overrun).rejects.toBeInstanceOf(LockLostError);
    const cancelled = guard.withLock(() => sleep(60_000, undefined, { signal: AbortSignal.abort() }));
    await expect(cancelled).rejects.toMatchObject({ name: 'AbortError' });
  });

  test('releasing a lost hold rejects once, and spares the next holder', async () => {
    const { name, guard, rival, evict } = contest(kind, on);
    const hold = await guard.lock();
    await evict();
    const theirs = await rival.lock();
    const error = await failureOf(() => hold.release());
    expect(error).toBeInstanceOf(LockLostError);
    expect(error).toMatchObject({ code: 'LOCK_LOST', detail: expect.stringContaining(name) });
    await hold.release();
    expect(await guard.tryLock()).toBeNull();
    await theirs.release();
  });

  test('a body may release early', async () => {
    const { guard, rival } = contest(kind, on);
    const theirs = await guard.withLock(async (hold) => {
      await hold.release();
      expect(currentHold()).toBeUndefined();
      return rival.lock();
    });
    expect(await guard.tryLock()).toBeNull();
    await theirs.release();
  });

  test('currentHold follows the call chain of withLock and run, not a bare hold', async () => {
    const { name, client, guard } = contest(kind, on);
    await guard.withLock(async (outer) => {
      await tick();
      expect(currentHold()).toBe(outer);
      await client.getLock('inner').withLock((inner) => {
        expect(currentHold()).toBe(inner);
        expect(currentHold(name)).toBe(outer);
        expect(currentHold('another')).toBeUndefined();
      });
      expect(currentHold()).toBe(outer);
    });
    const bare = await guard.lock();
    expect(currentHold()).toBeUndefined();
    expect(await bare.run(() => tick().then(() => currentHold()))).toBe(bare);
    expect([bare.held, currentHold()]).toEqual([true, undefined]);
    await bare.release();
    await expect(bare.run(() => 'ran')).rejects.toBeInstanceOf(LockLostError);
  });

  test("a waiter runs in its own call chain, not in the releaser's", async () => {
    const { name, client, guard } = contest(kind, on);
    const finish = deferred();
    const first = client.getLock('around').withLock(() => guard.withLock(() => finish.promise));
    await until(() => guard.isLocked());
    const next = await blocked(name, () => kind.rival(client, name).withLock(() => currentHold('around')));
    finish.resolve();
    expect(await next.result).toBeUndefined();
    await first;
  });

  test("each wait is published in its own caller's context", async () => {
    const { guard, rival } = contest(kind, on);
    await rival.lock();
    const caller = new AsyncLocalStorage<number>();
    const seen: unknown[] = [];
    const listener = () => seen.push(caller.getStore());
    subscribe('nestjs-redisson:wait', listener);
    try {
      for (const index of range(3)) caller.run(index, () => void guard.lock().catch(() => {}));
      await until(() => seen.length === 3);
    } finally {
      unsubscribe('nestjs-redisson:wait', listener);
    }
    expect(seen).toEqual(range(3));
  });

  test('re-enters, and stays held until the outermost call ends', async () => {
    const { name, client, guard, rival } = contest(kind, on);
    const descend = (depth: number): Promise<number> =>
      kind.open(client, name).withLock(
        async () => {
          const below = depth === 0 ? 0 : await descend(depth - 1);
          expect(await rival.tryLock()).toBeNull();
          return below + 1;
        },
        { waitTime: 0 },
      );
    expect(await descend(3)).toBe(4);
    expect(await guard.isLocked()).toBe(false);
  });

  test('excludes under contention from several clients, in loops', async () => {
    const { name, client, other } = contest(kind, on);
    const inside = new Set<Hold>();
    let entries = 0;
    const loop = async (guard: Guard, shared: boolean) => {
      for (const _ of range(8)) {
        await guard.withLock(async (hold) => {
          inside.add(hold);
          entries++;
          await tick();
          expect(shared || inside.size === 1).toBe(true);
          inside.delete(hold);
        });
      }
    };
    await Promise.all(
      [client, other, on.client()].flatMap((each) => [
        loop(kind.open(each, name), kind.shared),
        loop(kind.open(each, name), kind.shared),
        loop(kind.rival(each, name), false),
      ]),
    );
    expect(entries).toBe(72);
  });

  test('takes any text as a name', async () => {
    const [client, other] = [on.client(), on.client()];
    const names = [
      'a',
      '{a}',
      '{a}:b',
      'a{b',
      'a}b',
      '{}',
      'a{}{b}',
      'mode',
      '*',
      '"]] --\r\n\0',
      'склад 📦',
    ];
    const holds = await Promise.all(names.map((name) => kind.open(client, name).lock({ waitTime: 0 })));
    const refused = await Promise.all(names.map((name) => kind.rival(other, name).tryLock({ waitTime: 1 })));
    expect(refused).toEqual(names.map(() => null));
    const waiters = Promise.all(names.map((name) => kind.rival(other, name).withLock(() => name)));
    await Promise.all(holds.map((hold) => hold.release()));
    expect(await waiters).toEqual(names);
    expect(on.logs).toEqual([]);
  });
});

describe.each(across(backends, lockKinds))('%s on %s', (_kind, _backend, kind, on) => {
  test('remainTimeToLive is the lease, also after a nested release, and 0 when free', async () => {
    const { guard } = contest(kind, on);
    expect(await guard.remainTimeToLive()).toBe(0);
    await guard.withLock(
      async () => {
        await guard.withLock(() => {});
        expect(await guard.remainTimeToLive()).toBeGreaterThan(110_000);
        expect(await guard.remainTimeToLive()).toBeLessThanOrEqual(120_000);
      },
      { leaseTime: '2m' },
    );
    await guard.lock();
    expect(await guard.remainTimeToLive()).toBeGreaterThan(20_000);
    expect(await guard.remainTimeToLive()).toBeLessThanOrEqual(30_000);
  });

  test("forceUnlock evicts another client's hold, and a waiter gets in", async () => {
    const { name, guard, rival } = contest(kind, on);
    const operator = kind.open(on.client(), name);
    expect(await operator.forceUnlock()).toBe(false);
    const hold = await guard.lock();
    const waiter = await blocked(name, () => rival.lock({ waitTime: '10s' }));
    expect(await operator.forceUnlock()).toBe(true);
    const theirs = await waiter.result;
    await expect(hold.release()).rejects.toBeInstanceOf(LockLostError);
    await theirs.release();
  });

  test('forceUnlock tells a holder of the same client at once', async () => {
    const { guard } = contest(kind, on);
    const hold = await guard.lock();
    const loss = aborted(hold.signal);
    expect(await guard.forceUnlock()).toBe(true);
    expect(hold.held).toBe(false);
    expect(await loss).toBeInstanceOf(LockLostError);
    expect(await guard.isLocked()).toBe(false);
  });
});

describe.each(kinds)('$kind on Redis', (kind) => {
  test('keyPrefix starts every key and channel, and keeps clients apart', async () => {
    const name = redis.name();
    const masters = await redis.topology.masters();
    const monitors = await Promise.all(masters.map((master) => master.admin.monitor()));
    const touched: { command: string; target: string }[] = [];
    for (const monitor of monitors) {
      monitor.on('monitor', (_time, [command, ...args]: string[]) => {
        const targets = /subscribe$/i.test(command!) ? args : args.slice(0, 1);
        for (const target of targets) if (target.includes(name)) touched.push({ command: command!, target });
      });
    }
    const seen = (pattern: RegExp) => touched.some(({ command }) => pattern.test(command));
    try {
      const hold = await kind.open(redis.client({ keyPrefix: 'shop:' }), name).lock();
      const waiter = await blocked(name, () => kind.rival(redis.client({ keyPrefix: 'shop:' }), name).lock());
      await until(() => seen(/^s?subscribe$/i));
      expect((await redis.keys()).filter((key) => !key.startsWith('shop:'))).toEqual([]);
      await hold.release();
      await waiter.result;
      await until(() => seen(/^s?publish$/i));
      expect(touched.filter(({ target }) => !target.startsWith('shop:'))).toEqual([]);
      expect(hold.names).toContain(name);
    } finally {
      for (const monitor of monitors) monitor.disconnect();
    }
    expect(await kind.open(redis.client({ keyPrefix: 'blog:' }), name).tryLock()).not.toBeNull();
    expect(await kind.open(redis.client(), name).tryLock()).not.toBeNull();
  });
});
