// The scenarios must go wrong when nothing follows the transactions, or they would prove nothing where they go right.
import { describe, expect, test } from '@jest/globals';
import { call } from './app/plan.js';
import { scenarios } from './scenarios.js';
import { useServers } from './use-servers.js';

const servers = useServers();

describe('with followTransactions: false', () => {
  const play = scenarios(servers, servers.usePair('typeorm-transactional', { follow: false }));

  test('a stock of 5 is oversold', async () => {
    expect(await play.flashSale()).toBeGreaterThan(5);
  });

  test('but not under @UnitOfWork', async () => {
    expect(await play.flashSale(call('checkOutAsUnit', 0))).toBe(5);
  });

  test('increments are lost', async () => {
    expect(await play.increments()).toBeLessThan(100);
  });

  test('a read before the commit keeps the old price in the cache', async () => {
    expect(await play.readBeforeCommit('evictPrice')).toEqual({ before: 100, after: [100, 100] });
  });

  test('a price that was rolled back is served, once loaded', async () => {
    expect(await play.pricesAfterRollback(call('setPrice', 0, 1), call('price', 0))).toEqual([1, 1]);
  });

  test('a price that was rolled back is served, once put', async () => {
    expect(await play.pricesAfterRollback(call('putPrice', 0, 1))).toEqual([1, 1]);
  });

  test('a transaction commits although its lock is gone', async () => {
    expect(await play.leaseEndsBeforeCommit()).toEqual({ outcome: 'committed', counter: 1 });
  });

  test('a full pool stalls until its waiters give up', async () => {
    const failures = await play.fullPool();
    expect(failures).toContain('LockNotAcquiredError');
  });

  test('a task that is not awaited runs beside its parent', async () => {
    expect(await play.taskNotAwaited('reentrant')).toBe(99);
  });
});
