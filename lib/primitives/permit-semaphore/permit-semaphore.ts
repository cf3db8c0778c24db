import { checkFunction, checkOptions, toCount } from '../../core/arguments.js';
import { Acquisition, HOLD_OPTIONS, type HoldOptions } from '../../core/holds/acquisition.js';
import type { Hold } from '../../core/holds/hold.js';
import type { Holds } from '../../core/holds/holds.js';
import type { Lockable } from '../../core/holds/lockable.js';
import { Busy } from '../../core/waiting/call.js';
import { noPermits } from '../permits.js';

export interface PermitSemaphoreOptions {
  /** The most permits held at once, over all processes. */
  permits: number | string;
}

export interface PermitHoldOptions extends HoldOptions {
  /** Default: 1. */
  permits?: number;
}

/** Limits how many run at once. Permits are leased, so those of a dead holder come back. */
export interface PermitExpirableSemaphore {
  readonly name: string;
  withPermit<T>(fn: (hold: Hold) => T, options?: PermitHoldOptions): Promise<Awaited<T>>;
  /** Waits, and rejects with `LimitExceededError` when `waitTime` runs out. */
  acquire(options?: PermitHoldOptions): Promise<Hold>;
  /** One attempt, unless `waitTime` is given. */
  tryAcquire(options?: PermitHoldOptions): Promise<Hold | null>;
  availablePermits(): Promise<number>;
}

export interface StoredPermits extends Lockable {
  readonly limit: number;
  used(): Promise<number>;
}

const CALL_OPTIONS = [...HOLD_OPTIONS, 'permits'];

export function toLimit(options: PermitSemaphoreOptions): number {
  checkOptions(options, ['permits'], "The semaphore's configuration");
  return toCount(options.permits, 'permits', 1);
}

export function permitSemaphore(holds: Holds, stored: StoredPermits): PermitExpirableSemaphore {
  function begin(options: PermitHoldOptions, defaultWait = holds.queues.waitTime): Acquisition {
    checkOptions(options, CALL_OPTIONS, 'The options of a semaphore call');
    const { permits = 1 } = options;
    const call = new Acquisition(holds, [stored], options, defaultWait);
    call.permits = toCount(permits, 'permits', 1, stored.limit);
    return call;
  }

  return {
    name: stored.name,
    async withPermit<T>(fn: (hold: Hold) => T, options = {}): Promise<Awaited<T>> {
      checkFunction(fn, 'The first argument of withPermit()');
      const call = begin(options);
      return call.run(fn, () => noPermits(call));
    },
    async acquire(options = {}) {
      const call = begin(options);
      const hold = await call.acquire();
      if (hold instanceof Busy) throw noPermits(call);
      return hold;
    },
    async tryAcquire(options = {}) {
      const hold = await begin(options, 0).acquire();
      return hold instanceof Busy ? null : hold;
    },
    availablePermits: async () => Math.max(0, stored.limit - (await stored.used())),
  };
}
