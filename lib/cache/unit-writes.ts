import { now } from '../core/clock.js';
import { LockNotAcquiredError, messageOf } from '../core/errors.js';
import type { Holds } from '../core/holds/holds.js';
import { currentScope, type Unit, unitsIn } from '../core/holds/scope.js';
import { NamedLock } from '../primitives/lock/lock.js';
import { unitOfWork } from '../transactions/unit-of-work.js';
import type { CacheStore } from './store.js';

/** A writer outside any unit may be waiting for a row that this unit has locked, so the unit waits only so long. */
const WAIT_FOR_WRITER = 1000;
/** How long the last eviction is retried through an outage. */
const RETRY_TIME = 60_000;

/**
 * What the running unit of work writes to one cache. It stores nothing, so units need not exclude each
 * other. Each keeps a share of the entry's writers' lock, which stops fills until the last has ended.
 */
export class UnitWrites {
  constructor(
    private readonly holds: Holds,
    private readonly store: CacheStore,
    private readonly name: string,
  ) {}

  /** Whether one of these units has written the entry, so that a hit would not show its own change. */
  cover(units: Unit[], entry: string): boolean {
    return units.some(
      (unit) => unit.endsWith(this.holds, entry) || unit.endsWith(this.holds, `clear ${this.name}`),
    );
  }

  /** A unit of its own, so that the entry stays hidden even if the write outlives the caller's unit. */
  write<R>(entry: string, waitTime: number, write: () => R | Promise<R>): Promise<R> {
    return unitOfWork(async () => {
      this.atLastEnd(entry, () => this.store.evict(entry));
      await this.hide(entry, waitTime);
      return write();
    });
  }

  clearAtEnd(): void {
    this.atLastEnd(`clear ${this.name}`, () => this.store.clear());
  }

  private async hide(entry: string, waitTime: number): Promise<void> {
    const writers = new NamedLock(this.holds, [this.store.writers(entry, 'read')], {
      side: 'read',
      internal: true,
    });
    const evict = (): Promise<unknown> => this.store.evict(entry);
    try {
      await writers.withLock(evict, { waitTime: Math.min(waitTime, WAIT_FOR_WRITER) });
    } catch (error) {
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
  private atLastEnd(id: string, empty: () => Promise<unknown>): void {
    const units = unitsIn(currentScope());
    const finish = async (): Promise<void> => {
      if (!units.every(({ released }) => released)) return;
      await empty().catch((error: unknown) => {
        void this.holds.transport.persist(now() + RETRY_TIME, empty);
        throw error;
      });
    };
    for (const unit of units) unit.atEnd(this.holds, id, finish);
  }
}
