// Snapshots, deadlocks and the pool, under @nestjs-cls/transactional.
import { describe, expect, test } from '@jest/globals';
import { POOL_SIZE } from './app/libraries/library.js';
import {
  call,
  locked,
  newTransaction,
  repeatableRead,
  type Step,
  together,
  transaction,
  work,
} from './app/plan.js';
import { useServers } from './use-servers.js';

const servers = useServers();
const pair = servers.usePair('nestjs-cls');

describe('a snapshot', () => {
  const read = call('read', 1);
  const book = call('book', 0, 1);

  /** The other replica books the one seat while this plan is stopped. Gives the number of bookings. */
  async function bookings(plan: (stop: Step) => Step): Promise<number> {
    const gate = pair.a.gate();
    const first = pair.a.run(plan(gate.step));
    await gate.reached();
    const mustWait = await servers.isLocked();
    const second = pair.b.run(transaction(book));
    await (mustWait ? servers.queued('counter:0') : second);
    gate.open();
    await Promise.all([first, second]);
    return (await servers.rows('SELECT FROM changes')).length;
  }

  test('from before another holder is refused, where PostgreSQL alone would book one seat twice', async () => {
    await expect(bookings((stop) => repeatableRead(read, stop, book))).rejects.toMatchObject({
      code: 'STALE_SNAPSHOT',
    });
    expect(await servers.rows('SELECT FROM changes')).toHaveLength(1);
  });

  test('is current if the lock is taken before the transaction', async () => {
    expect(await bookings((stop) => locked('counter:0', repeatableRead(read, stop, book)))).toBe(1);
  });

  test('or before its first query', async () => {
    expect(await bookings((stop) => repeatableRead(stop, book))).toBe(1);
  });

  test('or under READ COMMITTED', async () => {
    expect(await bookings((stop) => transaction(read, stop, book))).toBe(1);
  });

  test('never reaches the cache', async () => {
    const gate = pair.a.gate();
    const seen = pair.a.run(repeatableRead(read, gate.step, call('price', 0)));
    await gate.reached();
    await pair.b.run(call('evictPrice', 0, 200));
    gate.open();
    expect(await seen).toMatchObject({ amount: 100 });
    expect([await pair.a.price(), await pair.b.price()]).toEqual([200, 200]);
  });
});

test('transactions that take two locks in opposite order are seen to deadlock, and one rolls back', async () => {
  const gates = [pair.a.gate(), pair.b.gate()];
  const runs = [pair.a, pair.b].map((replica, id) =>
    replica.run(transaction(call('increment', id), gates[id]!.step, call('increment', 1 - id))),
  );
  for (const gate of gates) await gate.reached();
  const { holders } = await servers.redis.client().inspect('counter:0');
  expect(holders).toMatchObject([{ pid: pair.a.worker.pid }]);
  for (const gate of gates) gate.open();

  const outcomes = await Promise.all(
    runs.map((run) =>
      run.then(
        () => 'committed',
        (error) => error.name,
      ),
    ),
  );
  expect(outcomes.sort((x, y) => x.localeCompare(y))).toEqual(['committed', 'DeadlockError']);
  expect([await servers.counter(0), await servers.counter(1)]).toEqual([1, 1]);
});

test('a holder that finds the pool full of its waiters is named in the log', async () => {
  const { a } = pair;
  const gate = a.gate();
  const holder = a.run(locked('counter:0', gate.step, call('increment', 0)));
  await gate.reached();
  const waiter = transaction(call('incrementImpatiently', 0));
  const waiters = Array.from({ length: POOL_SIZE }, () => a.run(waiter));
  await servers.openTransactions(POOL_SIZE);
  gate.open();
  // The waiters give up after 6 s, which ends the stall.
  await Promise.allSettled(waiters);
  expect(a.logs).toContainEqual(expect.stringMatching(/^10 calls inside transactions .*counter:0.*pool/));
  await holder;
});

test('new inner transactions that run side by side exclude each other', async () => {
  const inner = newTransaction(call('increment', 0), work(20));
  await pair.a.run(transaction(together(inner, inner, inner, inner)));
  expect(await servers.counter()).toBe(4);
});

test('transactions that write the same cache entry do not wait for each other', async () => {
  const gate = pair.a.gate();
  // No row has this id, so only the cache could make them wait.
  const first = pair.a.run(transaction(call('evictPrice', 99, 1), gate.step));
  await gate.reached();
  await pair.b.run(transaction(call('evictPrice', 99, 2)));
  gate.open();
  await expect(first).resolves.toBeUndefined();
});

test('a commit is reported as one although Redis goes silent during it', async () => {
  const proxy = await servers.redis.proxy();
  const replica = await servers.replica('typeorm-transactional', { url: proxy.url, commandTimeout: '2s' });
  const commit = await servers.commitGate();
  const done = replica.run(
    transaction(call('increment', 0), call('putPrice', 0, 200), commit.step, call('read', 0)),
  );
  await commit.reached();
  proxy.silence();
  await commit.open();
  expect(await done).toBe(1);
  expect([await servers.counter(), await pair.b.price()]).toEqual([1, 200]);
});
