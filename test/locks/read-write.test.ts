import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { type Hold, LockLostError, type RedissonOptions } from 'nestjs-redisson';
import { useRedis } from './use-redis.js';
import { aborted, blocked, range } from './helpers.js';

const redis = useRedis();

/** The two sides of a lock, for a new client. */
function sidesOf(name: string, options?: RedissonOptions) {
  const lock = redis.client(options).getReadWriteLock(name);
  return { read: lock.readLock(), write: lock.writeLock() };
}

const releaseAll = (holds: Hold[]) => Promise.all(holds.map((hold) => hold.release()));

test('readers share, and a writer needs them all gone', async () => {
  const name = redis.name();
  const [ours, theirs] = [sidesOf(name), sidesOf(name)];
  const holds = await Promise.all([ours, ours, theirs].map(({ read }) => read.lock({ waitTime: 0 })));
  for (const hold of holds) {
    expect(await ours.write.tryLock()).toBeNull();
    await hold.release();
  }
  expect(await ours.write.tryLock()).not.toBeNull();
  expect([await theirs.read.tryLock(), await theirs.write.tryLock()]).toEqual([null, null]);
});

test('one name is one lock, whichever kind takes it', async () => {
  const name = redis.name();
  const client = redis.client();
  const { read, write } = sidesOf(name);
  const locks = [read, write, client.getLock(name), client.getFairLock(name), client.getFencedLock(name)];
  locks.push(client.getMultiLock(name, redis.name()));
  for (const holder of locks) {
    await using _hold = await holder.lock();
    for (const rival of locks.filter((lock) => lock !== holder)) expect(await rival.tryLock()).toBeNull();
  }
});

test('each side reports and force-unlocks only its own mode, and a plain lock both', async () => {
  const name = redis.name();
  const { read, write } = sidesOf(name);
  const plain = redis.client().getLock(name);
  const states = () => Promise.all([read, write, plain].map((lock) => lock.isLocked()));

  await write.lock();
  expect(await read.forceUnlock()).toBe(false);
  expect(await states()).toEqual([false, true, true]);
  expect(await write.forceUnlock()).toBe(true);

  const readers = [await read.lock(), await read.lock()];
  expect(await write.forceUnlock()).toBe(false);
  expect(await states()).toEqual([true, false, true]);
  expect(await plain.forceUnlock()).toBe(true);
  expect(await states()).toEqual([false, false, false]);
  for (const reader of readers) await expect(reader.release()).rejects.toBeInstanceOf(LockLostError);
});

test.each(['leaves', 'expires'])('all blocked readers get in when the writer %s', async (how) => {
  const name = redis.name();
  const clients = [sidesOf(name), sidesOf(name)];
  await Promise.all(clients.map(({ read }) => read.isLocked()));
  const writer = await clients[0]!.write.lock(how === 'expires' ? { leaseTime: 2000 } : {});
  const readers = await blocked(name, () =>
    Promise.all(range(40).map((index) => clients[index % 2]!.read.lock({ waitTime: '10s' }))),
  );
  if (how === 'leaves') await writer.release();
  expect((await readers.result).filter((hold) => hold.held)).toHaveLength(40);
});

test('a waiting writer holds back new readers, until it gives up', async () => {
  const name = redis.name();
  const [ours, theirs] = [sidesOf(name), sidesOf(name)];
  await ours.read.lock();
  const controller = new AbortController();
  await blocked(name, () => theirs.write.lock({ signal: controller.signal }));
  expect([await ours.read.tryLock(), await theirs.read.tryLock()]).toEqual([null, null]);
  const reader = await blocked(name, () => ours.read.lock({ waitTime: '10s' }));
  controller.abort();
  expect((await reader.result).held).toBe(true);
});

test.each([
  ['one client', (name: string) => Array(4).fill(sidesOf(name)) as ReturnType<typeof sidesOf>[]],
  ['four clients', (name: string) => range(4).map(() => sidesOf(name))],
])('read and write phases alternate in %s', async (_, clientsOf) => {
  const name = redis.name();
  const [a, b, c, d] = clientsOf(name);
  const order: string[] = [];
  const queue = (label: string, lock: NonNullable<typeof a>['read']) =>
    blocked(name, () => lock.lock().then((hold) => (order.push(label), hold)));

  const first = await a!.read.lock();
  const writers = [await queue('write', a!.write), await queue('write', b!.write)];
  const readers = [await queue('read', c!.read), await queue('read', d!.read), await queue('read', d!.read)];
  await first.release();
  const writing = await writers[0]!.result;
  // Writers of one process that follow each other within a few milliseconds count as one phase.
  await sleep(20);
  await writing.release();
  const reading = await Promise.race([
    Promise.all(readers.map(({ result }) => result)),
    writers[1]!.result.then(() => []),
  ]);
  expect(order).toEqual(['write', 'read', 'read', 'read']);

  const late = await queue('late read', c!.read);
  await releaseAll(reading);
  await (await writers[1]!.result).release();
  await late.result;
  expect(order.slice(4)).toEqual(['write', 'late read']);
});

test("readers' leases are independent, and the TTL shrinks when the longest leaves", async () => {
  const name = redis.name();
  const { read, write } = sidesOf(name);
  const long = await read.lock({ leaseTime: '1h' });
  const medium = await read.lock({ leaseTime: '1m' });
  const short = await read.lock({ leaseTime: 500 });
  const renewed = await sidesOf(name, { lockWatchdogTimeout: 3000 }).read.lock();

  await aborted(short.signal);
  await expect(short.release()).rejects.toBeInstanceOf(LockLostError);
  // Long enough for a renewal, which must not shorten the others' leases.
  expect(await write.tryLock({ waitTime: 1500 })).toBeNull();
  await renewed.release();
  expect(await read.remainTimeToLive()).toBeGreaterThan(3_000_000);
  await long.release();
  expect(await read.remainTimeToLive()).toBeGreaterThan(40_000);
  expect(await read.remainTimeToLive()).toBeLessThanOrEqual(60_001);
  await medium.release();
  expect(await redis.keys()).toEqual([]);
});

test('a downgraded hold is still renewed, or still ends with its leaseTime', async () => {
  const client = redis.client({ lockWatchdogTimeout: 3000 });
  const downgraded = async (name: string, leaseTime?: number) => {
    const lock = client.getReadWriteLock(name);
    return lock.writeLock().withLock(() => lock.readLock().lock(), { leaseTime });
  };
  const [renewed, leased] = await Promise.all([downgraded('renewed'), downgraded('leased', 1000)]);
  const other = redis.client();
  const [kept, taken] = await Promise.all([
    other.getLock('renewed').tryLock({ waitTime: 4500 }),
    other.getLock('leased').tryLock({ waitTime: '10s' }),
  ]);
  expect([renewed.held, kept]).toEqual([true, null]);
  expect([leased.held, taken?.held]).toEqual([false, true]);
  await renewed.release();
  expect(await redis.keys('*renewed*')).toEqual([]);
});

test.each(['{user:1}:cart', 'cart:{user:1}', 'a{b', 'a}b', '{}a'])(
  'the name %s goes through every phase',
  async (name) => {
    const [ours, theirs] = [sidesOf(name), sidesOf(name)];
    const downgraded = await ours.write.withLock(() => ours.read.lock());
    const shared = await theirs.read.lock({ waitTime: 0 });
    const writer = await blocked(name, () => theirs.write.lock({ waitTime: '10s' }));
    await releaseAll([downgraded, shared]);
    await (await writer.result).release();
    expect(await redis.keys()).toEqual([]);
  },
);

test('names that differ only by braces are separate locks', async () => {
  const [bare, braced] = [sidesOf('a'), sidesOf('{a}')];
  await bare.read.lock();
  await blocked('a', () => bare.write.lock());
  await (await braced.read.lock({ waitTime: 0 })).release();
  await (await braced.write.lock({ waitTime: 0 })).release();
  expect(await bare.read.isLocked()).toBe(true);
  expect(await sidesOf('a').write.tryLock()).toBeNull();
});

test('a write whose downgrade finds the lock gone is reported as lost', async () => {
  const name = redis.name();
  const { read, write } = sidesOf(name);
  const writing = await write.lock();
  const reading = await writing.run(() => read.lock());
  await redis.admin.del(name);
  await expect(writing.release()).rejects.toBeInstanceOf(LockLostError);
  expect(reading.held).toBe(false);
  expect(await redis.keys()).toEqual([]);
});

// This is what a list of keys in @ReadLocked takes.
test('a read of several names ends with its leaseTime', async () => {
  await redis.client().getLockVariant(['a', 'b'], { side: 'read' }).lock({ leaseTime: 2000 });
  expect(await redis.client().getMultiLock('a', 'b').tryLock({ waitTime: '5s' })).not.toBeNull();
});
