import { setImmediate as tick } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import {
  currentHold,
  type FencedHold,
  type Lock,
  LockLostError,
  LockNotAcquiredError,
} from 'nestjs-redisson';
import { until } from '../support/until.js';
import { useRedis } from './use-redis.js';
import { aborted, blocked, range } from './helpers.js';

const redis = useRedis();

describe('a fenced lock', () => {
  const tokenOf = (lock: Lock<FencedHold>) => lock.withLock((hold) => hold.fencingToken);
  const counterOf = (name: string) => `redisson_lock_token:{${name}}`;

  test('raises the token with each way of acquiring, and keeps it on re-entry', async () => {
    const lock = redis.client().getFencedLock(redis.name());
    const tokens = await Promise.all(range(5).map(() => tokenOf(lock)));
    for (const take of [() => lock.lock(), () => lock.tryLock(), () => lock.lock({ leaseTime: '1m' })]) {
      await using hold = (await take())!;
      expect(await hold.run(() => tokenOf(lock))).toBe(hold.fencingToken);
      expect(await hold.run(() => currentHold()!.fencingToken)).toBe(hold.fencingToken);
      tokens.push(hold.fencingToken);
    }
    expect(tokens.every(Number.isSafeInteger)).toBe(true);
    expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => a - b));
  });

  test("gives a holder that was overtaken the smaller token, and doesn't change it", async () => {
    const name = redis.name();
    const lock = redis.client().getFencedLock(name);
    const stale = await lock.lock();
    const token = stale.fencingToken;
    await lock.forceUnlock();
    expect(await tokenOf(redis.client().getFencedLock(name))).toBeGreaterThan(token);
    expect(stale.fencingToken).toBe(token);
  });

  test("starts from Redis's time in microseconds, so that tokens grow when the counter is lost", async () => {
    const name = redis.name();
    const lock = redis.client().getFencedLock(name);
    const first = await tokenOf(lock);
    await redis.admin.del(counterOf(name));
    const [seconds, micros] = await (await redis.topology.masterOf(name)).admin.time();
    const time = Number(seconds) * 1e6 + Number(micros);
    const second = await tokenOf(lock);
    expect(time).toBeGreaterThan(first);
    expect(second).toBeGreaterThanOrEqual(time);
    expect(second).toBeLessThan(time + 60e6);
  });

  test('counts on by one from a counter that is ahead of the clock', async () => {
    const name = redis.name();
    const lock = redis.client().getFencedLock(name);
    await redis.admin.set(counterOf(name), '8000000000000000');
    expect([await tokenOf(lock), await tokenOf(lock)]).toEqual([
      8_000_000_000_000_001, 8_000_000_000_000_002,
    ]);
  });

  test('holds nothing when no token can be issued', async () => {
    const name = redis.name();
    const lock = redis.client().getFencedLock(name);
    await redis.admin.set(counterOf(name), 'not a number');
    await expect(lock.lock()).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
    await until(async () => !(await lock.isLocked()), { timeout: 5000 });
  });

  test('keeps its counter for an hour, for tokenTtl, or for ever', async () => {
    const client = redis.client();
    const minutesKept = async (tokenTtl?: string | number) => {
      const name = redis.name();
      await tokenOf(client.getFencedLock(name, { tokenTtl }));
      const ttl = await redis.admin.pttl(counterOf(name));
      return ttl === -1 ? Infinity : Math.round(ttl / 60_000);
    };
    expect(await Promise.all([undefined, '5m', Infinity].map(minutesKept))).toEqual([60, 5, Infinity]);
  });

  test('keeps its token when a fenced call for more names, which gets a greater one, runs inside it', async () => {
    const client = redis.client();
    const inner = await client.getFencedLock('a').withLock(async (outer) => {
      const before = outer.fencingToken;
      const both = client.getLockVariant(['a', 'b'], { fenced: true });
      const token = await both.withLock((hold) => hold.fencingToken!);
      expect(token).toBeGreaterThan(before);
      expect(outer.fencingToken).toBe(before);
      return token;
    });
    expect(await client.getFencedLock('a').withLock((hold) => hold.fencingToken)).toBeGreaterThan(inner);
  });

  test('lends no token to a plain lock that follows it', async () => {
    const name = redis.name();
    const client = redis.client();
    const plain = () => client.getLock(name).withLock((hold) => hold.fencingToken);
    const upgraded = () => client.getLock(name).withLock(() => tokenOf(client.getFencedLock(name)));
    const [first, none, second] = await Promise.all([upgraded(), plain(), upgraded()]);
    expect(none).toBeUndefined();
    expect(second).toBeGreaterThan(first);
  });
});

describe('a multi-lock', () => {
  // On a cluster these three lie on three different masters.
  const NAMES = ['a', 'b', 'c'];
  const heldNames = () => redis.keys('?');

  test('holds every name once, however they are listed', async () => {
    const lock = redis.client().getMultiLock('c', 'a', 'b', 'a', 'c');
    await lock.withLock(async (hold) => {
      expect(hold.names).toEqual(NAMES);
      expect(await heldNames()).toEqual(NAMES);
      expect(currentHold('b')).toBe(hold);
    });
    expect(await redis.keys()).toEqual([]);
  });

  test.each(NAMES)('holds nothing after failing on %s', async (busy) => {
    const lock = redis.client().getMultiLock(...NAMES);
    await redis.client().getLock(busy).lock();
    expect(await lock.isLocked()).toBe(true);
    expect(await lock.tryLock()).toBeNull();
    expect(await heldNames()).toEqual([busy]);
    await expect(lock.lock({ waitTime: 50 })).rejects.toBeInstanceOf(LockNotAcquiredError);
    expect(await heldNames()).toEqual([busy]);

    const controller = new AbortController();
    const waiter = await blocked(busy, () => lock.lock({ signal: controller.signal }));
    controller.abort('enough');
    await expect(waiter.result).rejects.toBe('enough');
    await until(async () => (await heldNames()).length === 1, { timeout: 5000 });
  });

  test('holds nothing when one name is of the wrong type', async () => {
    await redis.admin.rpush('c', 'kept');
    const lock = redis.client().getMultiLock(...NAMES);
    await expect(lock.lock()).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
    await until(async () => (await heldNames()).length === 1, { timeout: 5000 });
  });

  test('never deadlocks with others that list overlapping names in any order', async () => {
    const inUse = new Set<string>();
    let transfers = 0;
    const pairs = NAMES.flatMap((from) => NAMES.filter((to) => to !== from).map((to) => [from, to]));
    const transfer = async (names: string[]) => {
      expect(names.filter((name) => inUse.has(name))).toEqual([]);
      for (const name of names) inUse.add(name);
      await tick();
      for (const name of names) inUse.delete(name);
      transfers++;
    };
    await Promise.all(
      range(3).flatMap(() => {
        const client = redis.client();
        return [...pairs, ...pairs].map((names) =>
          client.getMultiLock(...names).withLock(() => transfer(names), { waitTime: '20s' }),
        );
      }),
    );
    expect(transfers).toBe(36);
  });

  test('is aborted by the loss of one name, and its release frees the others', async () => {
    const client = redis.client({ lockWatchdogTimeout: 3000 });
    const hold = await client.getMultiLock(...NAMES).lock();
    const rival = redis.client().getLock('b');
    await rival.forceUnlock();
    await rival.lock();
    expect(await aborted(hold.signal)).toMatchObject({
      code: 'LOCK_LOST',
      detail: expect.stringContaining('"b"'),
    });
    expect(hold.held).toBe(false);
    await expect(hold.release()).rejects.toBeInstanceOf(LockLostError);
    expect(await heldNames()).toEqual(['b']);
  });

  test('starts the leaseTime of all names together, after a wait longer than it', async () => {
    await redis.client().getLock('c').lock({ leaseTime: 1200 });
    const lock = redis.client().getMultiLock(...NAMES);
    const hold = await lock.lock({ leaseTime: 1000 });
    const ttls = await Promise.all(NAMES.map((name) => redis.admin.pttl(name)));
    expect(Math.min(...ttls)).toBeGreaterThan(0);
    expect(Math.max(...ttls)).toBeLessThanOrEqual(1000);
    await hold.release();
  });

  test.each([{}, { leaseTime: '1m' }])(
    'takes again a name that it lost while waiting for a later one, with %j',
    async (options) => {
      const client = redis.client();
      const last = await redis.client().getLock('c').lock();
      const waiter = await blocked('c', () => client.getMultiLock(...NAMES).lock(options));
      await client.getLock('a').forceUnlock();
      await last.release();
      const hold = await waiter.result;
      expect(await heldNames()).toEqual(NAMES);
      await hold.release();
    },
  );
});
