import { ignore, now, settleWithin } from '../core/clock.js';
import { LockNotAcquiredError, messageOf } from '../core/errors.js';
import type { Holds } from '../core/holds/holds.js';
import { currentScope, findHeldName } from '../core/holds/scope.js';
import { openByHand, type Transaction, transactionsIn } from '../core/holds/transactions.js';
import { DelayedError } from '../core/redis/failures.js';
import { NamedLock } from '../primitives/lock/lock.js';
import type { FollowedTransaction } from '../transactions/followed-transaction.js';
import { Work } from '../transactions/work.js';
import type { Report } from './report.js';
import { type CacheStore, evictKeys } from './store.js';

/** A writer outside any transaction may be waiting for a row that this transaction has locked, so the transaction waits only so long. */
const WAIT_FOR_WRITER = 1000;
/** How long the last eviction is retried through an outage. */
const RETRY_TIME = 60_000;

export function isInTransaction(): boolean {
  return transactionsIn(currentScope()).length > 0;
}

/** Whether the running call chain is inside a write of one of these entries or tags. */
export function isWriting(holds: Holds, store: CacheStore, keys: readonly string[]): boolean {
  const scope = currentScope();
  return keys.some(
    (key) => isPending(holds, key) || (scope && findHeldName(scope, holds, store.writers(key, 'read').key)),
  );
}

/**
 * Whether a hand-driven transaction of this process has written the entry or tag without hiding it yet. Any
 * caller may be that transaction, so none gets a hit.
 */
export function isPending(holds: Holds, key: string): boolean {
  if (openByHand.size === 0) return false;
  return [...openByHand].some((transaction) =>
    (transaction as FollowedTransaction).preparations.has(idOf(holds, key)),
  );
}

/**
 * Runs a loader whose caller is in no transaction. A hand-driven transaction shows only when the loader sends it a statement.
 * `onPrivate` is then called before the loader settles: the outcome may be uncommitted, so it is neither stored nor shared.
 */
export function watchLoad<V>(load: () => V | Promise<V>, onPrivate: () => void): V | Promise<V> {
  if (openByHand.size === 0) return load();
  const work = new Work();
  return work.run(load).finally(() => work.callers.length > 0 && onPrivate());
}

function idOf({ identity }: Holds, key: string): string {
  return `${identity.client} ${key}`;
}

/** Whether one of these transactions has written the entry or tag, so that a hit would not show its own change. */
export function hasWritten(
  transactions: Transaction[],
  holds: Holds,
  store: CacheStore,
  key: string,
): boolean {
  return transactions.some(
    (transaction) => transaction.endsWith(holds, key) || transaction.endsWith(holds, store.everything),
  );
}

/** The read side of each key's writers' lock. It stops fills, and admits other holders of the read side. */
export function sharedWritersLock(
  holds: Holds,
  store: CacheStore,
  keys: readonly string[],
  report: Report | undefined,
  confirmBy?: number,
): NamedLock {
  const lockables = keys.map((key) => store.writers(key, 'read'));
  return new NamedLock(holds, lockables, { side: 'read', internal: true, onWait: report?.onWait, confirmBy });
}

/**
 * What the running transaction writes to one cache. It stores nothing, so transactions need not exclude each
 * other. Each keeps a share of the entry's writers' lock, which stops fills until the last has ended.
 */
export class TransactionWrites {
  constructor(
    private readonly holds: Holds,
    private readonly store: CacheStore,
    private readonly waitTime: number,
  ) {}

  /** @param report Left out for a write that has been reported already. */
  async write<R>(keys: readonly string[], write: () => R | Promise<R>, report?: Report): Promise<R> {
    const transactions = transactionsIn(currentScope());
    // Usually the outermost transaction ends last, but an inner one or this write may outlive it if it is not awaited.
    const haveEnded = (): boolean => transactions.every(({ released }) => released);
    for (const transaction of transactions)
      for (const key of keys)
        transaction.atEnd(this.holds, key, () => haveEnded() && this.evictWithRetry([key], report));

    let finish = ignore;
    const written = new Promise<void>((resolve) => (finish = resolve));
    try {
      await this.hide(keys, this.waitTime, report, written);
      report?.hidden();
      return await write();
    } finally {
      if (haveEnded()) await this.evictWithRetry(keys, report).catch((error: unknown) => this.warn(error));
      finish();
    }
  }

  /**
   * For a write that was made outside any transaction, and may yet belong to a hand-driven transaction: nothing tells
   * which one a call is in until it sends a statement. Readers go on caching the committed row meanwhile.
   *
   * @param used The transactions that the write has sent statements to. They hide the keys before they commit.
   */
  followByHand(keys: readonly string[], used?: ReadonlySet<Transaction>): void {
    for (const transaction of openByHand as Set<FollowedTransaction>) {
      for (const key of keys) {
        transaction.atEnd(this.holds, `after ${key}`, () =>
          settleWithin(WAIT_FOR_WRITER, this.evictWithRetry([key]).catch(ignore)),
        );
        if (!used?.has(transaction)) continue;
        const hide = (): Promise<void> => transaction.run(() => this.write([key], ignore));
        transaction.preparations.set(idOf(this.holds, key), hide);
      }
    }
  }

  /** Resolves once the keys are hidden. The transactions keep them so, and so does this call until `written`. */
  private async hide(
    keys: readonly string[],
    waitTime: number,
    report: Report | undefined,
    written: Promise<void>,
  ): Promise<void> {
    const deadline = now() + waitTime;
    const writers = sharedWritersLock(this.holds, this.store, keys, report, deadline);
    const hideWithin = (waitTime: number): Promise<void> =>
      new Promise((resolve, reject) => {
        writers
          .withLock(
            () =>
              evictKeys(this.store, keys)
                .then(resolve)
                .then(() => written),
            { waitTime },
          )
          .catch(reject);
      });
    try {
      await hideWithin(Math.min(waitTime, WAIT_FOR_WRITER));
    } catch (error) {
      // The short wait is for writers. A passing fault may take all of the caller's.
      const left = deadline - now();
      if (error instanceof DelayedError && left > 0) return this.hide(keys, left, report, written);
      if (!(error instanceof LockNotAcquiredError)) throw error;
      // That writer's lock hides the entry for now, and the eviction voids its value. We are next in the wait queue.
      hideWithin(waitTime).catch((cause: unknown) => this.warn(cause));
      await evictKeys(this.store, keys);
    }
  }

  /** The last eviction, which is retried through an outage. */
  private async evictWithRetry(keys: readonly string[], report?: Report): Promise<void> {
    const evict = (): Promise<unknown> => evictKeys(this.store, keys);
    await evict().catch((error: unknown) => {
      void this.holds.transport.persist(now() + RETRY_TIME, evict);
      throw error;
    });
    report?.evicted();
  }

  private warn(error: unknown): void {
    this.holds.log.warn('hide', `A cache entry could not be hidden for a transaction. ${messageOf(error)}`);
  }
}
