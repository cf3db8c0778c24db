import { describe, expect, test } from '@jest/globals';
import { InvalidArgumentError, LockLostError } from 'nestjs-redisson';
import { aborted } from '../locks/helpers.js';
import { useRedis } from '../locks/use-redis.js';
import { until } from '../support/until.js';
import { useBackends } from './backends.js';
import { forEveryKind, lockKinds } from './kinds.js';

const redis = useRedis();

describe.each(useBackends(redis))('extend() on $backend', (on) => {
  test('carries a leaseTime hold past its first end', async () => {
    const [ours, other] = [on.client(), on.client()];
    await forEveryKind(async (kind) => {
      const name = redis.name();
      const hold = await kind.open(ours, name).lock({ leaseTime: 2000 });
      const { signal } = hold;
      await hold.extend('1m');
      expect(await kind.rival(other, name).tryLock({ waitTime: 2200 })).toBeNull();
      expect([hold.held, signal.aborted]).toEqual([true, false]);
      await hold.release();
    });
  });

  test('brings the end forward, and the signal aborts before a rival enters', async () => {
    const [ours, other] = [on.client(), on.client()];
    await forEveryKind(async (kind) => {
      const name = redis.name();
      const hold = await kind.open(ours, name).lock({ leaseTime: '1h' });
      let reason: unknown;
      hold.signal.addEventListener('abort', () => (reason = hold.signal.reason));
      await hold.extend(1500);
      await kind.rival(other, name).lock({ waitTime: '20s' });
      expect(reason).toBeInstanceOf(LockLostError);
    });
  });

  test('rejects for a hold that was evicted or released, and restores nothing', async () => {
    const ours = on.client();
    await forEveryKind(async (kind) => {
      for (const leaseTime of ['1m', undefined]) {
        const name = redis.name();
        const guard = kind.open(ours, name);
        const released = await guard.lock({ leaseTime });
        await released.release();
        const evicted = await guard.lock({ leaseTime });
        await on.evict(kind, name);
        for (const hold of [released, evicted])
          await expect(hold.extend('1h')).rejects.toThrow(LockLostError);
        expect([evicted.held, await guard.isLocked()]).toEqual([false, false]);
      }
    });
  });

  test.each(lockKinds)(
    "leaves a renewed $kind alone, and only lengthens an outer call's",
    async ({ open }) => {
      const lock = open(on.client(), redis.name());
      const secondsLeft = async () => Math.ceil((await lock.remainTimeToLive()) / 30_000 - 0.01) * 30;
      const extended = (duration: string) => lock.withLock((hold) => hold.extend(duration).then(secondsLeft));
      expect([await extended('1h'), await extended('1s')]).toEqual([30, 30]);
      const nested = async () => [await extended('1s'), await extended('2m')];
      expect(await lock.withLock(nested, { leaseTime: '1m' })).toEqual([60, 120]);
    },
  );

  test('counts although the lock is downgraded meanwhile', async () => {
    const name = redis.name();
    const lock = on.client().getReadWriteLock(name);
    const writer = await lock.writeLock().lock({ leaseTime: 2000 });
    const reader = await writer.run(() => lock.readLock().lock());
    await Promise.all([reader.extend('1m'), writer.release()]);
    expect(await on.client().getLock(name).tryLock({ waitTime: 2200 })).toBeNull();
    expect(reader.held).toBe(true);
  });

  test('names a bad duration, and keeps the hold', async () => {
    const hold = await on.client().getLock('a').lock({ leaseTime: '1m' });
    for (const bad of [0, -1, 'soon', Infinity])
      await expect(hold.extend(bad)).rejects.toThrow(InvalidArgumentError);
    expect(hold.held).toBe(true);
  });
});

describe('extend() behind a bad connection', () => {
  const redis = useRedis('standalone');

  test.each([
    ['the acquisition', /acquire/, 3000],
    ['an earlier extend()', /renew/, '1m'],
  ])('holds although a copy of %s runs late, and still ends', async (_what, script, leaseTime) => {
    await forEveryKind(async (kind) => {
      const [proxy, name] = [await redis.proxy(), redis.name()];
      const late = proxy.holdRequests(script, { once: true });
      void late.caught.then(() => proxy.cut());
      const hold = await kind.open(redis.client({ url: proxy.url }), name).lock({ leaseTime });
      await hold.extend(3000);
      await hold.extend('7s');
      await late.deliver();
      const rival = kind.rival(redis.client(), name);
      expect(await rival.tryLock({ waitTime: 3500 })).toBeNull();
      expect(hold.held).toBe(true);
      expect(await aborted(hold.signal)).toMatchObject({
        message: expect.stringContaining('leaseTime ran out'),
      });
      await until(() => rival.tryLock());
    });
  });

  test('that failed does not make a nested one needless', async () => {
    const proxy = await redis.proxy();
    const lock = redis.client({ url: proxy.url }).getLock('a');
    const hold = await lock.lock({ leaseTime: '1m' });
    void proxy.failNext(/renew/);
    await expect(hold.extend('1h')).rejects.toMatchObject({ code: 'REDIS_UNAVAILABLE' });
    await hold.run(() => lock.withLock((nested) => nested.extend('10m')));
    expect(await lock.remainTimeToLive()).toBeGreaterThan(500_000);
  });

  test('that gets no answer does not count', async () => {
    const proxy = await redis.proxy();
    const hold = await redis
      .client({ url: proxy.url, commandTimeout: 2000 })
      .getLock('a')
      .lock({ leaseTime: 5000 });
    proxy.silence();
    await expect(hold.extend('1h')).rejects.toMatchObject({ code: 'REDIS_UNAVAILABLE' });
    await redis.client().getLock('a').lock({ waitTime: '20s' });
    expect(hold.held).toBe(false);
    proxy.cut();
  });
});
