// What every library must do, with two processes.
import { describe, expect, test } from '@jest/globals';
import { until } from '../support/until.js';
import type { LibraryName } from './app/libraries/index.js';
import { attempt, call, fail, FAILURE, locked, newTransaction, savepoint, transaction } from './app/plan.js';
import { scenarios } from './scenarios.js';
import { failingCommit, useServers } from './use-servers.js';

const LIBRARIES: LibraryName[] = [
  'typeorm',
  'typeorm-transactional',
  'typeorm-transactional on cls-hooked',
  'nestjs-cls',
  'kysely',
];

const servers = useServers();
const { counter, isLocked, redis } = servers;
const increment = call('increment', 0);

describe.each(LIBRARIES)('%s', (library) => {
  const pair = servers.usePair(library);
  const play = scenarios(servers, pair);
  const prices = async () => [await pair.a.price(), await pair.b.price()];

  describe('locks', () => {
    test('ten checkouts sell a stock of 5', async () => {
      expect(await play.flashSale()).toBe(5);
      expect(await counter()).toBe(0);
    });

    test('@Transactional above @Locked loses no increment', async () => {
      expect(await play.increments()).toBe(100);
      expect(await isLocked()).toBe(false);
    });

    test('a lease that ends before the commit rolls the transaction back', async () => {
      expect(await play.leaseEndsBeforeCommit()).toEqual({ outcome: 'LockLostError', counter: 0 });
    });

    test.each([
      ['inside', (stop) => transaction(increment, stop)],
      ['around', (stop) => locked('counter:0', transaction(increment, stop))],
    ])('so does the removal of a lock that was taken %s it', async (_, plan) => {
      const gate = pair.a.gate();
      const done = pair.a.run(plan(gate.step));
      await gate.reached();
      await redis.admin.del('counter:0');
      gate.open();
      await expect(done).rejects.toMatchObject({ name: 'LockLostError' });
      expect(await counter()).toBe(0);
    });

    test('transactions that fill the pool go ahead of a waiter with no connection', async () => {
      expect(await play.fullPool()).toEqual([]);
      expect(await counter()).toBe(100 - 1 + 10);
    });

    test.each([
      ['detached', false],
      ['detached', true],
      ['not reentrant', false],
      ['not reentrant', true],
    ] as const)('a task that is %s waits for its parent (in a transaction: %s)', async (listener, inside) => {
      expect(await play.taskNotAwaited(listener, inside)).toBe(89);
    });
  });

  describe('the cache', () => {
    test.each(['evictPrice', 'putPrice'] as const)(
      'a read between %s and the commit is not kept',
      async (write) => {
        expect(await play.readBeforeCommit(write)).toEqual({ before: 100, after: [200, 200] });
      },
    );

    test('a price that was loaded and rolled back is never served', async () => {
      expect(await play.pricesAfterRollback(call('setPrice', 0, 1), call('price', 0))).toEqual([100, 100]);
    });

    test('nor is one that was put', async () => {
      expect(await play.pricesAfterRollback(call('putPrice', 0, 1))).toEqual([100, 100]);
    });

    test('a transaction reads its own write', async () => {
      await pair.a.price();
      const seen = await pair.a.run(transaction(call('evictPrice', 0, 200), call('price', 0)));
      expect(seen).toMatchObject({ amount: 200 });
    });

    test('the entry is cached again after the transaction', async () => {
      await pair.a.run(transaction(call('putPrice', 0, 200)));
      await pair.b.price();
      await servers.rows('UPDATE prices SET amount = 300');
      expect(await prices()).toEqual([200, 200]);
    });
  });

  describe('nesting', () => {
    test.each([
      ['released', savepoint(increment), 2],
      ['rolled back', attempt(savepoint(increment, fail)), 1],
    ])('a lock outlasts a savepoint that is %s', async (_, inner, total) => {
      const gate = pair.a.gate();
      const first = pair.a.run(transaction(inner, gate.step));
      await gate.reached();
      const second = pair.b.run(increment);
      await servers.queued('counter:0');
      gate.open();
      await Promise.all([first, second]);
      expect(await counter()).toBe(total);
    });

    test('a put that a savepoint undid is not cached by the commit', async () => {
      await pair.a.run(transaction(attempt(savepoint(call('putPrice', 0, 1), fail))));
      expect(await prices()).toEqual([100, 100]);
    });

    test('a new inner transaction commits alone, and its lock stays until the outer one ends', async () => {
      await pair.b.price();
      const gate = pair.a.gate();
      const inner = newTransaction(increment, call('putPrice', 0, 200));
      const done = pair.a.run(transaction(call('increment', 1), inner, gate.step, fail));
      await gate.reached();
      expect([await counter(), await isLocked(), await pair.b.price()]).toEqual([1, true, 200]);
      gate.open();
      await expect(done).rejects.toThrow(FAILURE);
      expect([await counter(), await counter(1), await isLocked()]).toEqual([1, 0, false]);
      expect(await prices()).toEqual([200, 200]);
    });

    test('a new inner transaction whose lock is lost rolls back', async () => {
      const gate = pair.a.gate();
      const done = pair.a.run(transaction(newTransaction(increment, gate.step)));
      await gate.reached();
      await redis.admin.del('counter:0');
      gate.open();
      await expect(done).rejects.toMatchObject({ name: 'LockLostError' });
      expect(await counter()).toBe(0);
    });
  });

  describe('the commit', () => {
    test('that fails gives its own error, frees the lock and caches nothing', async () => {
      const done = pair.a.run(transaction(increment, call('putPrice', 0, 1), failingCommit));
      await expect(done).rejects.toThrow('The commit fails');
      expect([await counter(), await isLocked()]).toEqual([0, false]);
      expect(await prices()).toEqual([100, 100]);
    });

    test.each([
      ['inside', (...steps) => transaction(...steps)],
      ['around', (...steps) => locked('counter:0', transaction(...steps))],
    ])('that succeeds is reported so, though a lock taken %s it is lost meanwhile', async (_, plan) => {
      const commit = await servers.commitGate();
      const done = pair.a.run(plan(increment, call('putPrice', 0, 200), commit.step, call('read', 0)));
      await commit.reached();
      await redis.admin.flushall();
      // With the entry's mark gone too, this caches the old price.
      expect(await pair.b.price()).toBe(100);
      await commit.open();
      expect(await done).toBe(1);
      expect(await counter()).toBe(1);
      expect(await prices()).toEqual([200, 200]);
    });
  });

  test('a kill before one commit and after another was sent loses nothing and leaves nothing stale', async () => {
    const [BEFORE, AFTER] = [0, 1];
    const change = (id: number) => [call('increment', id), call('putPrice', id, 200)];
    const served = async () => [await pair.b.price(BEFORE), await pair.b.price(AFTER)];
    const victim = await servers.replica(library, { lockWatchdogTimeout: '3s' });
    const [gate, commit] = [victim.gate(), await servers.commitGate()];
    await served();
    void victim.run(transaction(...change(BEFORE), gate.step));
    void victim.run(transaction(...change(AFTER), commit.step));
    await Promise.all([gate.reached(), commit.reached()]);
    expect(await served()).toEqual([100, 100]);

    await victim.worker.kill();
    await commit.open();
    await until(async () => (await counter(AFTER)) === 1);
    expect(await served()).toEqual([100, 200]);

    // These wait for the dead process's leases.
    await pair.b.run(call('increment', BEFORE), call('increment', AFTER));
    expect([await counter(BEFORE), await counter(AFTER)]).toEqual([1, 2]);
    expect(await served()).toEqual([100, 200]);
  });
});
