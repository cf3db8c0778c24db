import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import { currentHold, type Hold, LockLostError } from 'nestjs-redisson';
import { aborted, blocked, freezeUntil } from '../locks/helpers.js';
import { until } from '../support/until.js';
import { useRedis } from '../locks/use-redis.js';
import { forEveryKind, type Guard, kinds } from './kinds.js';

/** Long enough that a hold which must survive also survives a stall of a busy machine. */
const WATCHDOG = 3000;
const LEASE = 2000;

/** Resolves when the rival is in, with what the hold's listeners had been told by then. */
async function succeed(hold: Hold, rival: Guard) {
  let reason: unknown;
  hold.signal.addEventListener('abort', () => (reason = hold.signal.reason));
  const theirs = await rival.lock({ waitTime: '15s' });
  return { theirs, reason };
}

describe('a lease', () => {
  const redis = useRedis();
  const client = () => redis.client({ lockWatchdogTimeout: WATCHDOG });

  test('is renewed by the watchdog until release, whatever is nested in it', async () => {
    const [ours, other] = [client(), redis.client()];
    await forEveryKind(async (kind) => {
      const name = redis.name();
      const guard = kind.open(ours, name);
      const hold = await guard.lock();
      const { signal } = hold;
      await hold.run(() => guard.withLock(() => {}, { leaseTime: 200 }));
      // Two leases, in two waits that each stay below the slow-wait warning.
      expect(await kind.rival(other, name).tryLock({ waitTime: WATCHDOG })).toBeNull();
      expect(await kind.rival(other, name).tryLock({ waitTime: WATCHDOG })).toBeNull();
      expect([hold.held, signal.aborted]).toEqual([true, false]);
      for (const key of kind.leaseKeys(name))
        expect(await redis.admin.pttl(key)).toBeLessThanOrEqual(WATCHDOG);
      await hold.release();
      expect(await guard.isLocked()).toBe(false);
    });
    expect(redis.logs).toEqual([]);
  });

  test('with leaseTime is never renewed, and its signal aborts before a waiter gets in', async () => {
    // A watchdog that wrongly took this hold on would come round many times.
    const [ours, other] = [redis.client({ lockWatchdogTimeout: 900 }), redis.client()];
    await forEveryKind(async (kind) => {
      const name = redis.name();
      const guard = kind.open(ours, name);
      const started = performance.now();
      const hold = await guard.lock({ leaseTime: LEASE });
      await hold.run(() => guard.withLock(() => {}));
      const { theirs, reason } = await succeed(hold, kind.rival(other, name));
      expect(performance.now() - started).toBeGreaterThan(LEASE - 5);
      expect(reason).toBeInstanceOf(LockLostError);
      expect(hold.held).toBe(false);
      await expect(hold.run(() => 'ran')).rejects.toBeInstanceOf(LockLostError);
      await expect(hold.release()).rejects.toBeInstanceOf(LockLostError);
      expect(await guard.tryLock()).toBeNull();
      await theirs.release();
    });
  });

  test('with leaseTime starts at the grant, not at the start of the wait', async () => {
    const [ours, other] = [client(), redis.client()];
    await forEveryKind(async (kind) => {
      const name = redis.name();
      await kind.rival(other, name).lock({ leaseTime: 1.2 * LEASE });
      const hold = await kind.open(ours, name).lock({ leaseTime: LEASE });
      expect(hold.held).toBe(true);
      await hold.release();
    });
  });

  test('with leaseTime lets the next waiter of the same client in when it ends, not at the next poll', async () => {
    const ours = client();
    await forEveryKind(async (kind) => {
      const guard = kind.rival(ours, redis.name());
      const grantTime = () => guard.lock({ leaseTime: 400 }).then(() => performance.now());
      const [, second, third, fourth] = await Promise.all([
        grantTime(),
        grantTime(),
        grantTime(),
        grantTime(),
      ]);
      // Polls are a second apart, so one shorter gap is proof.
      expect(Math.min(third - second, fourth - third)).toBeLessThan(950);
    });
  });

  test('is known to be over just before its end, though no timer could run', async () => {
    const ours = client();
    const holds = await Promise.all(
      kinds.map((kind) => kind.open(ours, redis.name()).lock({ leaseTime: LEASE })),
    );
    const grantedBy = performance.now();
    expect(holds.map((hold) => hold.held)).toEqual(kinds.map(() => true));
    freezeUntil(grantedBy + LEASE - 20);
    expect(holds.map((hold) => hold.held)).toEqual(kinds.map(() => false));
    expect(holds.map((hold) => hold.signal.reason)).toEqual(kinds.map(() => expect.any(LockLostError)));
  });

  test('that was evicted is lost at the next renewal, which neither restores it nor extends a successor', async () => {
    const [ours, other] = [redis.client({ lockWatchdogTimeout: 3000 }), redis.client()];
    await forEveryKind(async (kind) => {
      const [vacant, retaken] = [redis.name(), redis.name()];
      const holds = await Promise.all([vacant, retaken].map((name) => kind.open(ours, name).lock()));
      await Promise.all([vacant, retaken].flatMap(kind.leaseKeys).map((key) => redis.admin.del(key)));
      await kind.open(other, retaken).lock({ leaseTime: '1m' });
      for (const hold of holds) {
        const reason = await aborted(hold.signal);
        expect(reason).toBeInstanceOf(LockLostError);
        expect(reason).toMatchObject({ message: expect.stringContaining('no longer in Redis') });
      }
      expect(await kind.open(other, vacant).isLocked()).toBe(false);
      for (const key of kind.leaseKeys(retaken)) expect(await redis.admin.pttl(key)).toBeGreaterThan(30_000);
    });
  });

  test('that ends aborts the signals inside it, and refuses re-entry', async () => {
    const ours = client();
    await forEveryKind(async (kind) => {
      const guard = kind.open(ours, redis.name());
      const seen: unknown[] = [];
      const body = async () => {
        await ours
          .getLock(redis.name())
          .withLock(async () => seen.push(await aborted(currentHold()!.signal)));
        seen.push(await guard.withLock(() => 'ran').catch((error: unknown) => error));
        seen.push(await guard.tryLock().catch((error: unknown) => error));
      };
      await expect(guard.withLock(body, { leaseTime: LEASE })).rejects.toBeInstanceOf(LockLostError);
      expect(seen).toEqual([1, 2, 3].map(() => expect.any(LockLostError)));
    });
  });

  test('is its own when a waiter of the same client takes over', async () => {
    const ours = redis.client();
    await forEveryKind(async (kind) => {
      const name = redis.name();
      const guard = kind.rival(ours, name);
      const ttl = () => redis.admin.pttl(kind.leaseKeys(name)[0]!);
      const [, long, renewed] = await Promise.all([
        guard.withLock(() => {}),
        guard.withLock(ttl, { leaseTime: '1h' }),
        guard.withLock(ttl),
      ]);
      expect(long).toBeGreaterThan(3_000_000);
      expect(renewed).toBeLessThanOrEqual(30_000);
    });
  });

  test('ends when its client closes', async () => {
    await forEveryKind(async (kind) => {
      const name = redis.name();
      const ours = redis.client();
      const hold = await kind.open(ours, name).lock();
      const waiter = await blocked(name, () => succeed(hold, kind.rival(redis.client(), name)));
      await ours.close();
      expect((await waiter.result).reason).toBeInstanceOf(LockLostError);
      await expect(hold.release()).rejects.toBeInstanceOf(LockLostError);
    });
  });
});

describe('a lease behind a bad connection', () => {
  const redis = useRedis('standalone');

  async function behindProxy() {
    const proxy = await redis.proxy();
    const client = redis.client({ url: proxy.url, lockWatchdogTimeout: WATCHDOG });
    await client.connect();
    return { proxy, client, name: redis.name() };
  }

  test('survives a failed renewal', async () => {
    await forEveryKind(async (kind) => {
      const { proxy, client, name } = await behindProxy();
      const failed = proxy.failNext(/renew/);
      const hold = await kind.open(client, name).lock();
      await failed;
      expect(await kind.rival(redis.client(), name).tryLock({ waitTime: WATCHDOG })).toBeNull();
      await hold.release();
    });
  });

  test('is checked soon after a connection is lost, long before its next renewal', async () => {
    await forEveryKind(async (kind) => {
      const [proxy, name] = [await redis.proxy(), redis.name()];
      const { signal } = await kind
        .open(redis.client({ url: proxy.url, lockWatchdogTimeout: '5m' }), name)
        .lock();
      await redis.admin.del(kind.leaseKeys(name));
      proxy.cut();
      await until(() => signal.aborted, { timeout: 10_000 });
      expect(signal.reason).toBeInstanceOf(LockLostError);
    });
  });

  test('aborts its signal before a rival gets in', async () => {
    await forEveryKind(async (kind) => {
      const { proxy, client, name } = await behindProxy();
      const hold = await kind.open(client, name).lock();
      proxy.silence();
      const { reason } = await succeed(hold, kind.rival(redis.client(), name));
      expect(reason).toBeInstanceOf(LockLostError);
      proxy.cut();
    });
  });

  test('is counted from the request, so a grant that arrives after its end is none', async () => {
    await forEveryKind(async (kind) => {
      const { proxy, client, name } = await behindProxy();
      const direct = redis.client();
      const reply = proxy.holdReplies(/acquire/, { once: true });
      const attempt = kind.open(client, name).tryLock({ leaseTime: LEASE });
      await reply.caught;
      // A second connection that answered would bring the grant in time.
      proxy.holdRequests();
      await until(() => kind.open(direct, name).isLocked());
      const theirs = await kind.rival(direct, name).lock();
      proxy.heal();
      expect(await attempt).toBeNull();
      await theirs.release();
    });
  });

  test('is not renewed after its release', async () => {
    await forEveryKind(async (kind) => {
      const { proxy, client, name } = await behindProxy();
      await kind.open(client, name).withLock(() => until(() => proxy.count(/renew/) > 0));
      const renewals = proxy.count(/renew/);
      await sleep(WATCHDOG / 2);
      expect(proxy.count(/renew/)).toBe(renewals);
    });
  });
});
