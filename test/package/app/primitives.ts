// Every primitive once, on whichever ioredis the app has installed.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { type Lock, RedissonClient } from 'nestjs-redisson';

const url = process.argv[2]!;
const admin = new Redis(url);
const one = new RedissonClient({ url, lockWatchdogTimeout: '3s' });
const two = new RedissonClient({ client: admin });

async function locks(): Promise<void> {
  const kinds: ((client: RedissonClient) => Lock)[] = [
    (client) => client.getLock('plain'),
    (client) => client.getFairLock('fair'),
    (client) => client.getFencedLock('fenced'),
    (client) => client.getMultiLock('a', 'b'),
    (client) => client.getReadWriteLock('shared').writeLock(),
  ];
  for (const kind of kinds) {
    const hold = await kind(one).lock();
    assert.equal(await kind(two).tryLock(), null);
    const next = kind(two).withLock(() => 'entered');
    await hold.release();
    assert.equal(await next, 'entered');
  }
  const readers = await Promise.all(
    [one, two].map((client) => client.getReadWriteLock('r').readLock().lock()),
  );
  assert.equal((await one.inspect('r')).holders.length, 2);
  assert.equal((await one.listLocks()).length, 1);
  await Promise.all(readers.map((hold) => hold.release()));
  assert.ok((await one.getFencedLock('fenced').withLock((hold) => hold.fencingToken)) > 0);
}

async function synchronizers(): Promise<void> {
  const permit = await one.getPermitExpirableSemaphore('permits', { permits: 1 }).acquire();
  assert.equal(await two.getPermitExpirableSemaphore('permits', { permits: 1 }).tryAcquire(), null);
  await permit.release();

  await one.getCountDownLatch('gate').trySetCount(1);
  const opened = two.getCountDownLatch('gate').await({ waitTime: '20s' });
  await one.getCountDownLatch('gate').countDown();
  assert.equal(await opened, true);

  for (const burst of [undefined, 1]) {
    const limiter = one.getRateLimiter(`limit:${burst}`, { rate: 1, per: '1h', burst });
    assert.deepEqual([await limiter.tryAcquire(), await limiter.tryAcquire()], [true, false]);
  }

  const cache = one.getCache<number>('numbers', { ttl: '1m' });
  assert.equal(await cache.getOrLoad('n', async () => 1), 1);
  await cache.putAfter('n', async () => 2);
  assert.equal(await cache.get('n'), 2);
  await cache.clear();
  assert.equal(await cache.get('n'), undefined);

  const runs = [one, two].map((client, n) => client.getOnce('hooks', { ttl: '1m' }).run('event', () => n));
  assert.equal(new Set(await Promise.all(runs)).size, 1);

  const candidates = [one, two].map((client) => client.getLeaderElection('leader'));
  for (const candidate of candidates) await candidate.start(() => undefined);
  assert.deepEqual(
    candidates.map((candidate) => candidate.isLeader),
    [true, false],
  );
  for (const candidate of candidates) await candidate.stop();
}

async function cutConnections(): Promise<void> {
  const cut = (): Promise<unknown> =>
    Promise.all(['normal', 'pubsub'].map((type) => admin.call('CLIENT', 'KILL', 'TYPE', type)));
  const semaphore = one.getSemaphore('spaces');
  await semaphore.trySetPermits(100);
  const hold = await one.getLock('cut').lock();
  const next = two.getLock('cut').withLock(() => 'entered');

  for (let round = 0; round < 5; round++) await Promise.all([semaphore.acquire(), cut()]);
  assert.equal(await semaphore.availablePermits(), 95);

  await sleep(3500);
  assert.equal(hold.held, true, 'the watchdog renews on the new connection');
  await hold.release();
  assert.equal(await next, 'entered');
}

async function main(): Promise<void> {
  await locks();
  await synchronizers();
  await cutConnections();
  await Promise.all([one.close(), two.close()]);
  await admin.quit();
  console.log('exercised');
}

void main();
