import { describe, expect, test } from '@jest/globals';
import { InvalidArgumentError, LockLostError } from 'nestjs-redisson';
import { lockKinds } from '../contract/kinds.js';
import { useRedis } from './use-redis.js';
import { blocked, failureOf } from './helpers.js';

const redis = useRedis();

describe('a hand-written SET NX lock', () => {
  const setNx = (name: string, lease = 60_000) => redis.admin.set(name, 'theirs', 'PX', lease, 'NX');

  test.each(lockKinds)('and a $kind exclude each other', async ({ open }) => {
    const name = redis.name();
    const lock = open(redis.client(), name);
    expect(await lock.withLock(() => setNx(name))).toBeNull();
    expect(await setNx(name)).toBe('OK');
    expect(await lock.tryLock()).toBeNull();
    await expect(lock.lock({ waitTime: 20 })).rejects.toMatchObject({ code: 'LOCK_NOT_ACQUIRED' });
    expect(await redis.admin.get(name)).toBe('theirs');
    expect(await redis.admin.pttl(name)).toBeGreaterThan(40_000);
  });

  test.each(lockKinds)('is left alone by the release of a lost $kind', async ({ open }) => {
    const name = redis.name();
    const hold = await open(redis.client(), name).lock();
    await redis.admin.del(name);
    await setNx(name);
    await expect(hold.release()).rejects.toBeInstanceOf(LockLostError);
    expect(await redis.admin.get(name)).toBe('theirs');
  });

  test('lets waiters in when it expires or is deleted, though it publishes nothing', async () => {
    const client = redis.client();
    await client.connect();
    await Promise.all([setNx('expires', 700), redis.admin.set('deleted', 'theirs', 'NX')]);
    const expires = client.getLock('expires').lock({ waitTime: '10s' });
    const deleted = await blocked('deleted', () => client.getLock('deleted').lock({ waitTime: '10s' }));
    await expires;
    expect(deleted.settled).toBe(false);
    await redis.admin.del('deleted');
    expect((await deleted.result).held).toBe(true);
  });

  test('is reported as held, and can be force-unlocked', async () => {
    const lock = redis.client().getLock('job');
    await redis.admin.set('job', 'theirs', 'NX');
    expect([await lock.isLocked(), await lock.remainTimeToLive()]).toEqual([true, Infinity]);
    expect(await lock.forceUnlock()).toBe(true);
    expect(await lock.tryLock()).not.toBeNull();
  });
});

describe.each([
  ['list', (name: string) => redis.admin.rpush(name, 'kept')],
  ['set', (name: string) => redis.admin.sadd(name, 'kept')],
  ['zset', (name: string) => redis.admin.zadd(name, 1, 'kept')],
])('a name that a %s already has', (type, create) => {
  test('gives a clear error from every call, and the value is left alone', async () => {
    const name = redis.name();
    const client = redis.client();
    await create(name);
    const value = await redis.admin.dumpBuffer(name);
    for (const { open } of lockKinds) {
      const lock = open(client, name);
      const calls = [
        () => lock.lock(),
        () => lock.tryLock(),
        () => lock.isLocked(),
        () => lock.forceUnlock(),
      ];
      for (const call of calls) {
        const error = await failureOf(call);
        expect(error).toBeInstanceOf(InvalidArgumentError);
        expect(error.detail).toContain(name);
        expect(error.detail).toContain(type);
      }
    }
    expect(await redis.admin.dumpBuffer(name)).toEqual(value);
    expect(await redis.admin.pttl(name)).toBe(-1);
  });

  test('does not fail the calls for other names that go with it', async () => {
    const client = redis.client();
    await create('{slot}taken');
    const names = ['{slot}before', '{slot}taken', '{slot}after'];
    const outcomes = await Promise.allSettled(names.map((name) => client.getLock(name).lock()));
    expect(outcomes.map(({ status }) => status)).toEqual(['fulfilled', 'rejected', 'fulfilled']);
  });
});

test("a hash of the user's own counts as held, and waiting for it leaves it alone", async () => {
  await redis.admin.hset('user:1', { name: 'kept' });
  const client = redis.client();
  for (const { open } of lockKinds) expect(await open(client, 'user:1').tryLock({ waitTime: 10 })).toBeNull();
  expect(await redis.admin.hgetall('user:1')).toEqual({ name: 'kept' });
  expect(await redis.admin.pttl('user:1')).toBe(-1);
});

test.each([
  { name: 'kept' },
  { mode: 'write' },
  { mode: 'read', name: '1' },
  { '5b1a2c3d-1111-2222-3333-444455556666:7': 'a comment' },
  { '5b1a2c3d-1111-2222-3333-444455556666:7': '1', name: 'kept' },
])('forceUnlock refuses the hash %j, which is no lock', async (data) => {
  await redis.admin.hset('user:1', data);
  const client = redis.client();
  await expect(client.getLock('user:1').forceUnlock()).rejects.toMatchObject({
    detail: expect.stringMatching(/"user:1".*not a Redisson lock/),
  });
  await Promise.allSettled(lockKinds.map(({ open }) => open(client, 'user:1').forceUnlock()));
  expect(await redis.admin.hgetall('user:1')).toEqual(data);
});

test("a time-out on the app's own string or hash says that the name may be the cause", async () => {
  await redis.admin.set('product:1', '{}');
  await redis.admin.hset('user:1', 'name', 'Ann');
  for (const name of ['product:1', 'user:1'])
    await expect(redis.client().getLock(name).lock({ waitTime: 20 })).rejects.toMatchObject({
      detail: expect.stringContaining('if the key is your own data, give the lock another name'),
    });
});
