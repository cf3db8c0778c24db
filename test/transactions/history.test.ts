// A lock's history, by which a stale snapshot is refused, when its requests are lost, repeated or late.
import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals';
import { type FaultProxy, startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';
import type { Cell, Step } from './styles/plan.js';
import { START, useReplicas } from './styles/use-replicas.js';

const CELL: Cell = ['TypeORM', 'mariadb', 'callback'];
const HISTORY = 'nestjs-redisson:history:{stock:0}';
const STALE = 'StaleSnapshotError';
const reserve: Step = ['reserve', 0];

const { redis, a, b, boot, value } = useReplicas();
/** Between replica `b` and Redis. */
let proxy: FaultProxy;

beforeAll(async () => {
  proxy = await startProxy(redis.topology.port);
  await Promise.all([boot(CELL, {}, [a]), boot(CELL, { url: proxy.url }, [b])]);
});
afterEach(() => proxy.heal());
afterAll(() => proxy.stop());

/** A transaction reads, `meanwhile` runs, and the transaction then takes the lock. An error becomes its name. */
async function readThenLock(meanwhile: () => unknown, lock = reserve, replica = a): Promise<unknown> {
  const gate = replica.gate();
  const outcome = replica.run(['transaction', ['read', 1], gate.step, lock]);
  await gate.reached();
  await meanwhile();
  gate.open();
  return outcome.catch((error: Error) => error.name);
}

const untilQueued = (name: string) => until(() => redis.admin.exists(`nestjs-redisson:queue:{${name}}`));

/** Starts a holder that writes only once the returned function is called. */
async function holderThatWritesLater(): Promise<() => Promise<unknown>> {
  const gate = a.gate();
  const done = a.run(['locked', 'stock:0', gate.step, ['write', 0, 0]]);
  await gate.reached();
  return () => (gate.open(), done);
}

test('a holder counts although nothing but its attempt reaches Redis', async () => {
  const rest = proxy.holdRequests(({ script }) => script !== undefined && script !== 'lock.acquire');
  let cutOff!: Promise<unknown>;
  const outcome = await readThenLock(async () => {
    cutOff = b.run(reserve);
    await until(async () => (await value(0)) === START - 1);
    await redis.admin.pexpire('stock:0', 1);
  });
  await rest.deliver();
  await expect(cutOff).rejects.toMatchObject({ name: 'LockLostError' });
  expect([outcome, await value(0)]).toEqual([STALE, START - 1]);
});

test.each<[string, Step, unknown]>([
  ['writer', reserve, true],
  ['reader', ['readLocked', 'stock:0', ['read', 0]], START - 1],
])('after a lost leaving, a %s is refused and its retry is not', async (_, lock, result) => {
  const failed = proxy.failNext('history.leave');
  expect(await readThenLock(() => b.run(reserve), lock)).toBe(STALE);
  await failed;
  await until(async () => (await redis.admin.exists('stock:0')) === 0);
  expect(await readThenLock(() => {}, lock)).toBe(result);
});

test('a grant that runs twice is not taken for another holder', async () => {
  await a.run(reserve);
  let cut!: Promise<unknown>;
  expect(await readThenLock(() => void (cut = proxy.loseReply('lock.acquire')), reserve, b)).toBe(true);
  await cut;
});

test('a leaving that runs twice changes nothing the second time', async () => {
  const firstCopy = proxy.holdRequests('history.leave', { once: true });
  const done = b.run(reserve);
  await firstCopy.caught;
  proxy.cutClients();
  await done;
  const history = await redis.admin.get(HISTORY);
  await firstCopy.deliver();
  expect(history).toMatch(/^ [1-9]\d+$/);
  expect(await redis.admin.get(HISTORY)).toBe(history);
});

test.each(['history.leave', 'history.read'])('a late %s does not hide the next holder', async (script) => {
  const firstCopy = proxy.holdRequests(script, { once: true });
  const done = b.run(['transaction', ['read', 1], reserve]);
  await firstCopy.caught;
  proxy.cutClients();
  await done;
  const write = await holderThatWritesLater();
  await firstCopy.deliver();
  expect([await readThenLock(write), await value(0)]).toEqual([STALE, 0]);
});

test('a holder that hands the lock over within its process counts', async () => {
  // A reader leaves no history. Behind it, the two writers queue in one process.
  const [reader, early] = [a.gate(), b.gate()];
  const reading = a.run(['readLocked', 'stock:0', reader.step]);
  await reader.reached();
  const late = b.run(['transaction', ['read', 1], early.step, reserve]);
  await early.reached();
  const first = b.run(['unitOfWork', reserve]);
  await untilQueued('stock:0');
  early.open();
  await b.run(['work', 0]);
  reader.open();
  await expect(late).rejects.toMatchObject({ name: STALE });
  expect([await first, await value(0)]).toEqual([true, START - 1]);
  await reading;
});

test('a refused transaction does not count as a holder', async () => {
  const [early, later] = [a.gate(), a.gate()];
  const refused = a.run(['transaction', ['read', 1], early.step, reserve]);
  await early.reached();
  await b.run(reserve);
  const accepted = a.run(['transaction', ['read', 1], later.step, reserve]);
  await later.reached();
  early.open();
  await expect(refused).rejects.toMatchObject({ name: STALE });
  await until(async () => (await redis.admin.exists('stock:0')) === 0);
  later.open();
  expect(await accepted).toBe(true);
});

test('a holder counts although its entry has expired', async () => {
  const write = await holderThatWritesLater();
  expect(await redis.admin.del(HISTORY)).toBe(1);
  expect([await readThenLock(write), await value(0)]).toEqual([STALE, 0]);
});

test('a multi-lock that was handed the name, and gave up, does not count as a holder', async () => {
  const other = await redis.client().getLock('stock:1').lock();
  const reader = await redis.client().getReadWriteLock('stock:0').readLock().lock();
  const gaveUp = b.run([
    'together',
    ['locked', 'stock:0'],
    ['ignoreError', ['multiLock', ['stock:0', 'stock:1'], 3000]],
  ]);
  await untilQueued('stock:0');
  await reader.release();
  await untilQueued('stock:1');
  // The end of the work is recorded with the delay of the request, so the read comes well after it.
  await b.run(['work', 1000]);
  expect(await readThenLock(() => gaveUp)).toBe(true);
  expect(await gaveUp).toEqual([null, 'LockNotAcquiredError']);
  await other.release();
});
