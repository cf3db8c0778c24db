import { now } from '../core/clock.js';
import { LockNotAcquiredError, messageOf } from '../core/errors.js';
import type { Holds } from '../core/holds/holds.js';
import { currentScope, findClaim, type Unit, unitsIn } from '../core/holds/scope.js';
import { DelayedError } from '../core/redis/failures.js';
import { NamedLock } from '../primitives/lock/lock.js';
import { unitOfWork } from '../transactions/unit-of-work.js';
import type { Report } from './report.js';
import { type CacheStore, empty } from './store.js';

/** A writer outside any unit may be waiting for a row that this unit has locked, so the unit waits only so long. */
const WAIT_FOR_WRITER = 1000;
/** How long the last eviction is retried through an outage. */
const RETRY_TIME = 60_000;

export function isInUnit(): boolean {
  return unitsIn(currentScope()).length > 0;
}

/** Whether the running call chain is inside a write of one of these entries or tags. */
export function isWriting(holds: Holds, store: CacheStore, keys: readonly string[]): boolean {
  const scope = currentScope();
  return scope !== undefined && keys.some((key) => findClaim(scope, holds, store.writers(key, 'read').key));
}

/** Whether one of these units has written the entry or tag, so that a hit would not show its own change. */
export function hasWritten(units: Unit[], holds: Holds, store: CacheStore, key: string): boolean {
  return units.some((unit) => unit.endsWith(holds, key) || unit.endsWith(holds, store.everything));
}

/** A share of each key's writers' lock: it stops fills, and no writer who stores nothing. */
export function sharedWriters(
  holds: Holds,
  store: CacheStore,
  keys: readonly string[],
  { onWait }: Report,
  confirmBy?: number,
): NamedLock {
  const resources = keys.map((key) => store.writers(key, 'read'));
  return new NamedLock(holds, resources, { side: 'read', internal: true, onWait, confirmBy });
}

/**
 * What the running unit of work writes to one cache. It stores nothing, so units need not exclude each
 * other. Each keeps a share of the entry's writers' lock, which stops fills until the last has ended.
 */
export class UnitWrites {
  constructor(
    private readonly holds: Holds,
    private readonly store: CacheStore,
  ) {}

  /** A unit of its own, so that the keys stay hidden even if the write outlives the caller's unit. */
  write<R>(
    keys: readonly string[],
    waitTime: number,
    write: () => R | Promise<R>,
    report: Report,
  ): Promise<R> {
    return unitOfWork(async () => {
      for (const key of keys) this.emptyAtLastEnd(key, report);
      await this.hide(keys, waitTime, report);
      report.hidden();
      return write();
    });
  }

  private async hide(keys: readonly string[], waitTime: number, report: Report): Promise<void> {
    const deadline = now() + waitTime;
    const writers = sharedWriters(this.holds, this.store, keys, report, deadline);
    const evict = (): Promise<unknown> => empty(this.store, keys);
    try {
      await writers.withLock(evict, { waitTime: Math.min(waitTime, WAIT_FOR_WRITER) });
    } catch (error) {
      // The short wait is for writers. A passing fault may take all of the caller's.
      const left = deadline - now();
      if (error instanceof DelayedError && left > 0) return this.hide(keys, left, report);
      if (!(error instanceof LockNotAcquiredError)) throw error;
      // That writer's lock hides the entry for now, and the eviction voids its value. We are next in line.
      writers.withLock(evict, { waitTime }).catch((cause: unknown) => {
        this.holds.log.warn(
          'hide',
          `A cache entry is not hidden until its unit of work ends. ${messageOf(cause)}`,
        );
      });
      await evict();
    }
  }

  /** Usually the outermost unit ends last, but one that is not awaited may outlive it. */
  private emptyAtLastEnd(key: string, report: Report): void {
    const units = unitsIn(currentScope());
    const evict = (): Promise<unknown> => empty(this.store, [key]);
    const finish = async (): Promise<void> => {
      if (!units.every(({ released }) => released)) return;
      await evict().catch((error: unknown) => {
        void this.holds.transport.persist(now() + RETRY_TIME, evict);
        throw error;
      });
      report.evicted();
    };
    for (const unit of units) unit.atEnd(this.holds, key, finish);
  }
}
