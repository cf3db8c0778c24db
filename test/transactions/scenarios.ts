// The faults that a transaction brings. Each scenario gives what came of it, so that it can run with and without following.
import { randomUUID } from 'node:crypto';
import { until } from '../support/until.js';
import { POOL_SIZE } from './app/libraries/library.js';
import { attempt, call, fail, locked, mark, type Step, transaction, work } from './app/plan.js';
import type { Listener } from './app/shop.js';
import type { Replica } from './replica.js';
import type { Servers } from './use-servers.js';

export function scenarios(servers: Servers, pair: { a: Replica; b: Replica }) {
  const onBoth = (count: number, plan: Step) =>
    Promise.all(Array.from({ length: count }, (_, index) => (index % 2 ? pair.a : pair.b).run(plan)));

  return {
    /** Ten checkouts for a stock of 5. Gives the number sold. */
    async flashSale(checkout = transaction(call('reserve', 0), work(30))): Promise<number> {
      await servers.setCounter(5);
      await onBoth(10, checkout);
      return (await servers.rows('SELECT FROM changes')).length;
    },

    /** Gives the counter after 100 increments with `@Transactional` above `@Locked`. */
    async increments(): Promise<number> {
      await onBoth(100, call('increment', 0));
      return servers.counter();
    },

    /** The price goes from 100 to 200, and the other replica reads before the commit. Gives what each serves after it. */
    async readBeforeCommit(write: 'evictPrice' | 'putPrice') {
      const { a, b } = pair;
      await b.price();
      const gate = a.gate();
      const change = a.run(transaction(call(write, 0, 200), gate.step));
      await gate.reached();
      const before = await b.price();
      gate.open();
      await change;
      return { before, after: [await a.price(), await b.price()] };
    },

    /** Gives what each replica serves after a transaction has taken these steps and rolled back. */
    async pricesAfterRollback(...steps: Step[]): Promise<number[]> {
      await pair.a.run(attempt(transaction(...steps, fail)));
      return [await pair.a.price(), await pair.b.price()];
    },

    /** A lock's lease ends between its method and the commit. */
    async leaseEndsBeforeCommit() {
      const gate = pair.a.gate();
      const outcome = pair.a.run(transaction(call('incrementBriefly', 0), gate.step)).then(
        () => 'committed',
        (error: Error) => error.name,
      );
      await gate.reached();
      await until(async () => !(await servers.isLocked()));
      gate.open();
      return { outcome: await outcome, counter: await servers.counter() };
    },

    /** One call waits for a lock with no connection, and a pool's worth of transactions queue behind it. */
    async fullPool(): Promise<string[]> {
      const { a, b } = pair;
      await servers.setCounter(100);
      const gate = b.gate();
      const holder = b.run(locked('counter:0', gate.step));
      await gate.reached();
      const calls = [a.run(call('reserve', 0))];
      await servers.queued('counter:0');
      const begun = randomUUID();
      for (let count = 0; count < POOL_SIZE; count++) {
        calls.push(a.run(transaction(mark(begun), call('incrementImpatiently', 0))));
      }
      await until(() => a.worker.emitted(begun).length === POOL_SIZE);
      gate.open();
      await holder;
      const results = await Promise.allSettled(calls);
      return results.flatMap((result) => (result.status === 'rejected' ? [result.reason.name] : []));
    },

    /** Gives the balance after 10 is taken from 100, and a listener that is not awaited takes 1. */
    async taskNotAwaited(listener: Listener, inTransaction = false): Promise<number> {
      await servers.setCounter(100);
      await pair.a.run(call('withdrawWithFee', 0, listener, inTransaction));
      return servers.counter();
    },
  };
}
