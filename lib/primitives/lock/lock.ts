import {
  checkFunction,
  checkName,
  checkOptions,
  type Duration,
  invalid,
  toLifetime,
} from '../../core/arguments.js';
import { InvalidArgumentError, LockNotAcquiredError, quote } from '../../core/errors.js';
import { Acquisition, HOLD_OPTIONS, type HoldOptions } from '../../core/holds/acquisition.js';
import type { HeldName } from '../../core/holds/held-name.js';
import type { Hold } from '../../core/holds/hold.js';
import type { Holds } from '../../core/holds/holds.js';
import { nameOf } from '../../core/holds/lockable.js';
import { GONE } from '../../core/holds/lease.js';
import { describeHolder } from '../../diagnosis/holders.js';
import { Busy, type Call } from '../../core/waiting/call.js';
import type { StoredLock, LockSide, LockStyle } from './stored-lock.js';

/** A lock carries no state, so one object can serve any number of callers. */
export interface Lock<H extends Hold = Hold> {
  readonly name: string;
  /** Runs `fn` under the lock. Calls inside it re-enter. */
  withLock<T>(fn: (hold: H) => T, options?: HoldOptions): Promise<Awaited<T>>;
  /** Waits for the lock, and rejects with `LockNotAcquiredError` when `waitTime` runs out. */
  lock(options?: HoldOptions): Promise<H>;
  /** One attempt, unless `waitTime` is given. Null if the lock is busy. */
  tryLock(options?: HoldOptions): Promise<H | null>;
  /** Whether anyone holds it. For a multi-lock, any of its names. */
  isLocked(): Promise<boolean>;
  /** Milliseconds until it expires: 0 if free, Infinity if it has no TTL. */
  remainTimeToLive(): Promise<number>;
  /** Evicts whoever holds it, and resolves to whether anyone did. */
  forceUnlock(): Promise<boolean>;
}

export interface FencedHold extends Hold {
  readonly fencingToken: number;
}

export interface ReadWriteLock {
  readonly name: string;
  readLock(): Lock;
  writeLock(): Lock;
}

export interface FencedLockOptions {
  /** How long the last token is remembered. Default: 1 h. Use Infinity when Java shares the lock. */
  tokenTtl?: Duration;
  /** Grant in order of arrival, as `getFairLock` does. */
  fair?: boolean;
}

/** The options that tell the kinds of lock apart. */
export interface LockVariant extends FencedLockOptions {
  /** One side of a read/write lock. Default: exclusive, and its queries see both sides. */
  side?: 'read' | 'write';
  fenced?: boolean;
  /** The library's own lock, which publishes no events and which `currentHold()` looks past. */
  internal?: boolean;
  /** Tells the owner of an internal lock that a call has to wait. */
  onWait?: () => void;
  /** For an internal lock that waits less than its caller may: until when replicas may confirm a grant. */
  confirmBy?: number;
}

const MAX_NAMES = 1000;
const NO_OPTIONS: HoldOptions = {};

export function checkLockNames(names: readonly unknown[]): string[] {
  if (names.length === 1) return [checkName(names[0], 'The lock name')];
  const distinct = [...new Set(names.map((name) => checkName(name, 'Each lock name')))].sort();
  if (distinct.length === 0 || distinct.length > MAX_NAMES) {
    throw invalid('The number of names in a multi-lock', 'from 1 to 1,000', distinct.length);
  }
  return distinct;
}

export function toTokenTtl(tokenTtl: Duration = '1h'): number {
  return tokenTtl === Infinity ? Infinity : toLifetime(tokenTtl, 'tokenTtl');
}

export function styleOf({ side, fair, fenced }: LockVariant): LockStyle {
  if (side !== 'read') return fair ? 'fair' : 'write';
  if (fair || fenced) throw new InvalidArgumentError('A read lock cannot be fair or fenced.');
  return 'read';
}

/** The one implementation of every kind of lock. */
export class NamedLock implements Lock {
  readonly name: string;
  readonly #holds: Holds;
  readonly #lockables: readonly StoredLock[];
  readonly #variant: LockVariant;
  readonly #side: LockSide;
  readonly #fence: Acquisition['fence'];

  /** @param lockables Distinct, and sorted by name. */
  constructor(holds: Holds, lockables: readonly StoredLock[], variant: LockVariant) {
    this.name = nameOf(lockables);
    this.#holds = holds;
    this.#lockables = lockables;
    this.#variant = variant;
    this.#side = variant.side ?? 'any';
    if (!variant.fenced) return;
    const tokenTtl = toTokenTtl(variant.tokenTtl);
    this.#fence = (heldNames) => fence(heldNames, tokenTtl);
  }

  withLock<T>(fn: (hold: Hold) => T, options = NO_OPTIONS): Promise<Awaited<T>> {
    // Not async, which would cost three more promises for each call.
    try {
      checkFunction(fn, 'The first argument of withLock()');
      const call = this.#begin(options, this.#holds.queues.waitTime);
      return call.run(fn, (busy) => this.#notAcquired(call, busy));
    } catch (error) {
      return Promise.reject(error as Error);
    }
  }

  async lock(options = NO_OPTIONS): Promise<Hold> {
    const call = this.#begin(options, this.#holds.queues.waitTime);
    const hold = await call.acquire();
    if (hold instanceof Busy) throw this.#notAcquired(call, hold);
    return hold;
  }

  async tryLock(options = NO_OPTIONS): Promise<Hold | null> {
    const hold = await this.#begin(options, 0).acquire();
    return hold instanceof Busy ? null : hold;
  }

  async isLocked(): Promise<boolean> {
    const states = await Promise.all(this.#lockables.map((lockable) => lockable.state()));
    return states.some(([mode, , reads]) => {
      if (this.#side === 'read') return reads === 1;
      return mode !== 'free' && (this.#side === 'any' || mode !== 'read');
    });
  }

  async remainTimeToLive(): Promise<number> {
    const states = await Promise.all(this.#lockables.map((lockable) => lockable.state()));
    return Math.max(...states.map(([, ttl]) => toTimeToLive(ttl)));
  }

  async forceUnlock(): Promise<boolean> {
    const evictions = this.#lockables.map(async (lockable) => {
      // Noted first, so that a hold granted just after the eviction is spared.
      const leases = this.#holds.leasesOn(lockable.key);
      if (!(await lockable.force(this.#side))) return false;
      for (const lease of leases) lease.lose('it was force-unlocked');
      this.#holds.queues.echo(lockable);
      return true;
    });
    return (await Promise.all(evictions)).includes(true);
  }

  #begin(options: HoldOptions, defaultWait: number | undefined): Acquisition {
    if (options !== NO_OPTIONS) checkOptions(options, HOLD_OPTIONS, 'The options of a lock call');
    const { internal = false, onWait, confirmBy = 0 } = this.#variant;
    const call = new Acquisition(this.#holds, this.#lockables, options, defaultWait);
    call.fence = this.#fence;
    call.internal = internal;
    call.onWait = onWait;
    call.confirmBy = Math.max(call.confirmBy, confirmBy);
    return call;
  }

  #notAcquired({ waitTime }: Call, { holder }: Busy): LockNotAcquiredError {
    const say = (lock: string, cause: string): string =>
      `Could not acquire ${lock} within ${waitTime} ms: ${cause}. Retry later, or raise waitTime.`;
    const detail = say(`the lock ${quote(this.name)}`, `it is held by ${describeHolder(holder)}`);
    return new LockNotAcquiredError(say('the lock', 'someone else holds it'), { detail });
  }
}

/** Turns PTTL's -2 (no key) into 0, and its -1 (no expiry) into Infinity. */
export function toTimeToLive(pttl: number): number {
  return pttl === -1 ? Infinity : Math.max(0, pttl);
}

/**
 * Gives each held name its lease's token. Several names are first raised to the greatest, so that the
 * hold has one token, and every later holder of any of its names gets one no lower.
 */
async function fence(heldNames: readonly HeldName[], tokenTtl: number): Promise<void> {
  const issue = async ({ lockable, lease }: HeldName, floor: number): Promise<void> => {
    const token = await (lockable as StoredLock).issueToken(lease, floor, tokenTtl);
    if (token === 0) lease.lose(GONE);
    lease.fencingToken = Math.max(token, lease.fencingToken ?? 0);
  };
  await Promise.all(
    heldNames.filter(({ lease }) => lease.fencingToken === undefined).map((heldName) => issue(heldName, 0)),
  );
  if (heldNames.some(({ lost }) => lost)) return;
  const greatest = Math.max(...heldNames.map(({ lease }) => lease.fencingToken!));
  await Promise.all(
    heldNames
      .filter(({ lease }) => lease.fencingToken! < greatest)
      .map((heldName) => issue(heldName, greatest)),
  );
  for (const heldName of heldNames) heldName.fencingToken = greatest;
}
