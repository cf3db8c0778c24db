import { describe, expect, test } from '@jest/globals';
import { InvalidArgumentError, LimitExceededError, LockLostError } from 'nestjs-redisson';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { repeat, watchWaits, withoutPolling } from './waiting.js';

const redis = useRedis();
const stillWaiting = watchWaits(redis, { name: 'pool' });
const poolOf = (permits: number, options = {}) =>
  redis.client(options).getPermitExpirableSemaphore('pool', { permits });

test('needs no set-up, counts what is held, and leaves no key', async () => {
  const pool = poolOf(5);
  expect(await pool.availablePermits()).toBe(5);
  const holds = [await pool.acquire({ permits: 3 }), await pool.acquire()];
  expect(await pool.tryAcquire({ permits: 2 })).toBeNull();
  await expect(pool.acquire({ permits: 2, waitTime: 20 })).rejects.toThrow(LimitExceededError);
  expect(await pool.availablePermits()).toBe(1);
  for (const hold of holds) await hold.release();
  expect(await redis.keys()).toEqual([]);
});

test('a second release returns nothing more', async () => {
  const pool = poolOf(2);
  const hold = await pool.acquire();
  await pool.acquire();
  await hold.release();
  await hold.release();
  expect(await pool.availablePermits()).toBe(1);
});

test('expired permits go to a waiter, and their late release frees nothing', async () => {
  const pool = poolOf(3);
  await pool.acquire();
  const expiring = await pool.acquire({ permits: 2, leaseTime: 600 });

  await poolOf(3).acquire({ permits: 2 });

  expect(expiring.held).toBe(false);
  await expect(expiring.release()).rejects.toThrow(LockLostError);
  expect(await pool.availablePermits()).toBe(0);
});

test('the key lives as long as its longest lease', async () => {
  const pool = poolOf(2);
  const long = await pool.acquire({ leaseTime: '1h' });
  await pool.acquire({ leaseTime: '1m' });
  const [key] = await redis.keys();
  expect(await redis.admin.pttl(key!)).toBeGreaterThan(60_000);
  await long.release();
  expect(await redis.admin.pttl(key!)).toBeLessThanOrEqual(60_000);
  expect(await redis.admin.pttl(key!)).toBeGreaterThan(0);
});

test('a deploy may raise or lower the limit while permits are held', async () => {
  const first = await poolOf(3).acquire({ permits: 3 });
  const lowered = poolOf(2);
  await poolOf(4).acquire();
  expect(await lowered.availablePermits()).toBe(0);
  expect(await lowered.tryAcquire()).toBeNull();
  await first.release();
  expect(await lowered.availablePermits()).toBe(1);
});

test("a nested call reuses its scope's permits and takes only what it lacks", async () => {
  const pool = poolOf(3);
  await pool.withPermit(async () => {
    expect(await pool.withPermit(() => pool.availablePermits())).toBe(2);
    expect(await pool.withPermit(() => pool.availablePermits(), { permits: 3 })).toBe(0);
    expect(await pool.availablePermits()).toBe(2);
  });
  expect(await pool.availablePermits()).toBe(3);
});

test('the limit holds across clients for requests of mixed sizes', async () => {
  const pools = repeat(3, () => poolOf(5));
  let used = 0;
  let most = 0;
  const work = (index: number) => {
    const permits = (index % 4) + 1;
    const body = async () => {
      most = Math.max(most, (used += permits));
      await sleep(2);
      used -= permits;
    };
    return pools[index % 3]!.withPermit(body, { permits });
  };
  await Promise.all(repeat(60, work));
  expect(most).toBeLessThanOrEqual(5);
  await until(async () => (await redis.keys()).length === 0);
});

test.each(['{tag}pool', 'a{b', 'a}b', '{}'])('the name %s works under a prefix', async (name) => {
  const pool = redis.client({ keyPrefix: 'app:' }).getPermitExpirableSemaphore(name, { permits: 1 });
  await pool.acquire();
  expect(await pool.tryAcquire()).toBeNull();
  expect(await redis.keys()).toEqual([expect.stringMatching(/^app:/)]);
});

describe('waking by message', () => {
  withoutPolling();

  test('one release lets in as many as fit', async () => {
    const hold = await poolOf(3).acquire({ permits: 3 });
    const pool = poolOf(3);
    const waits = repeat(4, () => pool.acquire());
    expect(await stillWaiting(...waits)).toBe(true);
    await hold.release();
    const [first] = await Promise.all(waits.slice(0, 3));
    expect(await stillWaiting(waits[3]!)).toBe(true);
    await first!.release();
    await waits[3];
  });
});

describe('bad input', () => {
  test.each([0, -1, 1.5, NaN, undefined])('a limit of %p is refused', (permits) => {
    expect(() => poolOf(permits as number)).toThrow(/permits must be a whole number/);
  });

  test.each([0, -1, 1.5, 3])('%p of 2 permits are refused rather than awaited', async (permits) => {
    await expect(poolOf(2).acquire({ permits })).rejects.toThrow(InvalidArgumentError);
    await expect(poolOf(2).withPermit(() => {}, { permits })).rejects.toThrow(/from 1 to 2/);
  });
});
