import { Redis } from 'ioredis';
import { expect, test } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { ClientClosedError, LockLostError, RedissonClient, RedissonModule } from 'nestjs-redisson';
import { kinds } from '../contract/kinds.js';
import { deferred, until } from '../support/until.js';
import { useRedis } from './use-redis.js';
import { aborted, blocked, failureOf } from './helpers.js';

const redis = useRedis('standalone');
const leftovers = async () => (await redis.keys()).filter((key) => !key.startsWith('redisson_lock_token:'));
const connections = async () => ((await redis.admin.client('LIST')) as string).trim().split('\n').length;

test.each(kinds)('waiters and new calls for a $kind are refused while a holder finishes', async (kind) => {
  const name = redis.name();
  const client = redis.client({ shutdownTimeout: '1h' });
  const hold = await kind.rival(client, name).lock();
  const waiter = await blocked(name, () => kind.open(client, name).lock());
  const closed = client.close();
  const free = kind.open(client, redis.name());
  const calls = [() => waiter.result, () => free.lock(), () => free.tryLock(), () => free.withLock(() => {})];
  const errors = await Promise.all(calls.map(failureOf));
  const wasHeld = hold.held;
  await hold.release();
  await closed;
  expect(errors).toEqual(calls.map(() => expect.any(ClientClosedError)));
  expect(wasHeld).toBe(true);
  expect(await leftovers()).toEqual([]);
});

test('a holder finishes with its renewals, its nested calls and its own commands', async () => {
  const client = redis.client({ shutdownTimeout: '20s', lockWatchdogTimeout: 3000 });
  const other = redis.client();
  const lock = client.getLock('order');
  const theirs = await other.getLock('stock').lock();
  const closing = deferred();
  const work = lock.withLock(async () => {
    await closing.promise;
    expect(await other.getLock('order').tryLock({ waitTime: 3500 })).toBeNull();
    const nested = await blocked('stock', () =>
      lock.withLock(() => client.getLock('stock').withLock(() => client.redis.set('result', 'saved'))),
    );
    await theirs.release();
    return nested.result;
  });
  await until(() => lock.isLocked());
  const closed = client.close();
  closing.resolve();
  expect(await work).toBe('OK');
  await closed;
  expect(await redis.keys()).toEqual(['result']);
});

test("a holder's nested wait that began before the shutdown goes on", async () => {
  const client = redis.client({ shutdownTimeout: '20s' });
  const theirs = await redis.client().getLock('stock').lock();
  const work = await blocked('stock', () =>
    client.getLock('order').withLock(() => client.getLock('stock').withLock(() => 'done')),
  );
  const closed = client.close();
  await theirs.release();
  expect(await work.result).toBe('done');
  await closed;
});

test('holders that outlast shutdownTimeout are aborted and released', async () => {
  const client = redis.client({ shutdownTimeout: 300 });
  const holds = await Promise.all(kinds.map((kind) => kind.open(client, redis.name()).lock()));
  const losses = Promise.all(holds.map((hold) => aborted(hold.signal)));
  await redis.client().getLock('busy').lock();
  const nested = await blocked('busy', () => holds[0]!.run(() => client.getLock('busy').lock()));

  const started = performance.now();
  await client.close();
  expect(performance.now() - started).toBeGreaterThanOrEqual(300);
  expect(await losses).toEqual(kinds.map(() => expect.any(LockLostError)));
  await expect(nested.result).rejects.toBeInstanceOf(ClientClosedError);
  expect(await leftovers()).toEqual(['busy']);
  for (const hold of holds) await expect(hold.release()).rejects.toBeInstanceOf(LockLostError);
});

test('an acquisition on its way when the client closes leaves no lock', async () => {
  const proxy = await redis.proxy();
  const client = redis.client({ url: proxy.url });
  const reply = proxy.holdReplies('lock.acquire');
  const attempts = Promise.all([
    failureOf(() => client.getLock('a').lock()),
    failureOf(() => client.getLock('b').tryLock()),
  ]);
  await reply.caught;
  await until(() => redis.admin.exists('a'));
  const closed = client.close();
  await reply.deliver();
  await closed;
  expect(await attempts).toEqual([expect.any(ClientClosedError), expect.any(ClientClosedError)]);
  expect(await redis.keys()).toEqual([]);
});

test('a name that a multi-lock with leaseTime lost during its wait does not hold up the shutdown', async () => {
  const client = redis.client({ shutdownTimeout: '10s' });
  const last = await redis.client().getLock('b').lock();
  const waiter = await blocked('b', () =>
    client.getMultiLock('a', 'b').withLock(() => {}, { leaseTime: '1m' }),
  );
  await client.getLock('a').forceUnlock();
  await last.release();
  await Promise.allSettled([waiter.result]);
  const started = performance.now();
  await client.close();
  expect(performance.now() - started).toBeLessThan(5000);
});

test('a closed client has no connection, opens none, and can be closed again', async () => {
  const before = await connections();
  const client = redis.client();
  const lock = client.getLock('a');
  await client.redis.ping();
  await lock.lock();
  await lock.tryLock({ waitTime: 50 });
  await Promise.all([client.close(), client.close()]);
  for (const call of [
    () => lock.lock(),
    () => lock.isLocked(),
    () => lock.forceUnlock(),
    () => client.ping(),
  ]) {
    expect(await failureOf(call)).toBeInstanceOf(ClientClosedError);
  }
  await client.close();
  await until(async () => (await connections()) <= before);
});

test('a client that was closed unused does not connect afterwards', async () => {
  const client = redis.client();
  await client.close();
  await expect(client.connect()).rejects.toBeInstanceOf(ClientClosedError);
  const outcome = await client.redis.ping().catch(() => 'refused');
  client.redis.disconnect();
  expect(outcome).toBe('refused');
});

test('a borrowed connection stays open', async () => {
  const borrowed = new Redis(redis.topology.url);
  try {
    const client = redis.client({ client: borrowed });
    await client.getLock('a').lock();
    await client.close();
    expect(await borrowed.exists('a')).toBe(0);
  } finally {
    borrowed.disconnect();
  }
});

test('the process exits by itself, whether or not Redis answers', async () => {
  const proxy = await redis.proxy();
  const workers = await Promise.all([
    redis.spawn('locks/jobs.js'),
    redis.spawn('locks/jobs.js', { url: proxy.url }),
  ]);
  await workers[0].run('leaveEverythingOpen', 'reachable');
  await workers[1].run('leaveEverythingOpen', 'cut-off');
  proxy.silence();
  const exits = Promise.all(workers.map((worker) => worker.close()));
  await until(() => workers.every((worker) => !worker.alive), { timeout: 15_000 });
  expect(await exits).toEqual([0, 0]);
  for (const worker of workers) {
    expect(worker.emitted('failed')).toEqual(['CLIENT_CLOSED', 'LOCK_LOST']);
    expect(worker.stderr).toBe('');
  }
  const left = await redis.keys('*reachable*');
  expect(left).toContain('reachable:read');
  expect(left.filter((key) => !key.includes('reachable:read'))).toEqual([]);
});

test.each(kinds)('a $kind that was left to expire stays until its leaseTime ends', async (kind) => {
  const name = redis.name();
  const client = redis.client();
  const hold = await kind.open(client, name).lock({ leaseTime: '1h' });
  await client.close();
  expect(hold.held).toBe(false);
  expect(await kind.rival(redis.client(), name).tryLock()).toBeNull();
});

test('a leaseTime hold is released if its work is still running, or if its owner answers the abort', async () => {
  const client = redis.client();
  const bare = await client.getLock('bare').lock({ leaseTime: '1h' });
  const released = aborted(bare.signal).then(() => failureOf(() => bare.release()));
  const work = failureOf(() =>
    client.getLock('running').withLock(() => deferred().promise, { leaseTime: '1h' }),
  );
  await until(() => redis.admin.exists('running'));
  await client.close();
  expect(await Promise.race([released, work])).toBeInstanceOf(LockLostError);
  expect(await leftovers()).toEqual([]);
});

test('a Nest app that closes leaves a leaseTime hold to expire', async () => {
  const imports = [RedissonModule.forRoot({ ...redis.options, shutdownTimeout: 200 })];
  const app = await (await Test.createTestingModule({ imports }).compile()).init();
  await app.get(RedissonClient).getLock('daily-report').tryLock({ leaseTime: '1h' });
  await app.close();
  expect(await redis.admin.pttl('daily-report')).toBeGreaterThan(3_500_000);
});
