import { ignore } from '../core/clock.js';
import { LockLostError, messageOf, RedisUnavailableError } from '../core/errors.js';
import type { ActiveHold } from '../core/holds/hold.js';
import { type ActiveLease, GONE } from '../core/holds/lease.js';
import { currentScope } from '../core/holds/scope.js';
import { hasJustCommitted, markCommitted } from '../core/holds/transactions.js';
import { NamedLock } from '../primitives/lock/lock.js';
import { checkNotClearing } from './fill.js';
import { MARKER } from './codec.js';
import type { CacheParts, Query } from './lookup.js';
import { NOTHING, pack, type Storable } from './pack.js';
import type { EntryReport, Report } from './report.js';
import { evictKeys } from './store.js';
import { ensureTagTokens } from './tags.js';
import { isInTransaction, isWriting, sharedWritersLock, TransactionWrites } from './transaction-writes.js';

type Write<R> = () => R | Promise<R>;

/** Each write hides what it changes before it runs, so that a crash after its commit leaves no old value. */
export class Writes<T> {
  private readonly inTransaction: TransactionWrites;

  constructor(private readonly cache: CacheParts<T>) {
    this.inTransaction = new TransactionWrites(cache.holds, cache.store, cache.settings.waitTime);
  }

  /** Evicts entries, tags or everything, after a change that has been made already. */
  async evict(keys: readonly string[], report: Report): Promise<void> {
    if (isInTransaction()) return this.evictAround(keys, report, ignore);
    this.inTransaction.followByHand(keys);
    await evictKeys(this.cache.store, keys);
    report.evicted();
  }

  /** Runs `write` as the entry's only writer. With `put`, it stores the result. */
  writeEntry<R>(entry: string, report: EntryReport, write: Write<R>, put?: Query): Promise<R> {
    const { holds, store, settings } = this.cache;
    if (isInTransaction()) return this.inTransaction.write([entry], write, report);
    // The write around this one may change the row again and then crash, so nothing is stored yet.
    const stores = put !== undefined && !isWriting(holds, store, [entry]);

    const whileLocked = async (hold: ActiveHold): Promise<R> => {
      const { lease } = hold.heldNames[0]!;
      const marker = `${MARKER}write ${holds.identity.next()}`;
      const end = async ({ stored: text, life, ttl } = NOTHING): Promise<void> => {
        const isStored = await store.endWrite(entry, lease, marker, text, life);
        if (ttl > 0) report.storeAttempted(isStored, ttl);
        if (!isStored) report.evicted();
      };
      const [wasSentOnce, tokens] = await Promise.all([
        this.writeMarker(entry, lease, marker),
        stores ? ensureTagTokens(store, put.tags, settings.expectedLife).catch(ignore) : undefined,
      ]);
      report.hidden();
      const mayStore = wasSentOnce && tokens && checkNotClearing(holds, store);
      return this.run(hold, [entry], write, end, async (result) => {
        // The row is not committed yet.
        if ([...(hold.usedByHand ?? [])].some(({ released }) => !released)) return undefined;
        const packed = put && pack(this.cache, put, result as unknown as T, tokens ?? []);
        return packed && (await mayStore) ? packed : undefined;
      });
    };
    const writers = new NamedLock(holds, [store.writers(entry, 'write')], {
      internal: true,
      onWait: report.onWait,
    });
    return writers.withLock((hold) => whileLocked(hold as ActiveHold), { waitTime: settings.waitTime });
  }

  /** Runs `write` while tags, or the whole cache, are hidden. Such writers store nothing, so they share the lock. */
  async evictAround<R>(keys: readonly string[], report: Report, write: Write<R>): Promise<R> {
    const { holds, store, settings } = this.cache;
    if (keys.length === 0) return write();
    if (isInTransaction()) return this.inTransaction.write(keys, write, report);
    const evict = (): Promise<void> => evictKeys(store, keys);
    let done: { result: R } | undefined;
    try {
      await sharedWritersLock(holds, store, keys, report).withLock(
        async (hold) => {
          await evict();
          report.hidden();
          const end = (): Promise<void> => evict().then(() => report.evicted());
          done = { result: await this.run(hold as ActiveHold, keys, write, end) };
        },
        { waitTime: settings.waitTime },
      );
    } catch (error) {
      // Whatever was cached while the lock was lost, the last eviction has ended it.
      if (done === undefined || !(error instanceof LockLostError)) throw error;
    }
    return done!.result;
  }

  /** False if the script was resent: a late duplicate could restore it after an eviction. */
  private async writeMarker(entry: string, lease: ActiveLease, marker: string): Promise<boolean> {
    const { isMarked, wasSentOnce } = await this.cache.store.beginWrite(entry, lease, marker);
    if (!isMarked) lease.lose(GONE);
    if (lease.lost) throw lease.lost;
    return wasSentOnce;
  }

  /** Runs `write`, and then `end` whatever happens. That stores what `toStore` makes of the result, or else evicts. */
  private async run<R>(
    hold: ActiveHold,
    keys: readonly string[],
    write: Write<R>,
    end: (value?: Storable) => Promise<void>,
    toStore?: (result: R) => Promise<Storable | undefined>,
  ): Promise<R> {
    let hasCommitted = false;
    const fail = (error: unknown): undefined => {
      if (!hasCommitted) throw error;
      const message = `A transaction has committed, and its entry is not cached. ${messageOf(error)}`;
      this.cache.holds.log.warn('committed', message);
    };
    let result: R;
    let value: Storable | undefined;
    try {
      try {
        result = await write();
      } finally {
        this.inTransaction.followByHand(keys, hold.usedByHand);
      }
      hasCommitted = hasJustCommitted(hold);
      value = await toStore?.(result).catch(fail);
    } catch (error) {
      await end().catch(ignore);
      throw error;
    }
    await end(value).catch((cause: unknown) => {
      if (!(cause instanceof RedisUnavailableError)) return fail(cause);
      const outcome = 'The write has run, but the cache could not be told.';
      return fail(
        new RedisUnavailableError(`${outcome} ${cause.message}`, {
          cause,
          detail: `${outcome} ${cause.detail}`,
        }),
      );
    });
    // Updating the cache is not further work, so the outer holds still see the commit as their last step.
    if (hasCommitted) markCommitted(currentScope());
    return result;
  }
}
