import {
  checkFunction,
  checkName,
  checkOptions,
  type Duration,
  invalid,
  toLifetime,
} from '../../core/arguments.js';
import { InvalidArgumentError, LockNotAcquiredError, quote } from '../../core/errors.js';
import {
  acquire,
  HOLD_OPTIONS,
  type HoldOptions,
  type Order,
  runAndRelease,
} from '../../core/holds/acquire.js';
import type { ActiveHold, Hold } from '../../core/holds/hold.js';
import type { Runtime } from '../../core/runtime.js';
import { Call } from '../../core/waiting/call.js';
import { describeHolder } from '../../core/waiting/slow-waits.js';
import { Refusal } from '../../core/waiting/target.js';
import { fence } from './fencing.js';
import { LockResource } from './resource.js';
import { forceUnlock, readState, type StoredMode } from './state.lua.js';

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
}

/** Every kind of lock is a choice of these. */
export interface LockVariant extends FencedLockOptions {
  /** One side of a read/write lock. Default: exclusive, and its queries see both sides. */
  side?: 'read' | 'write';
  fair?: boolean;
  fenced?: boolean;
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

export function checkVariant({ side, fair, fenced }: LockVariant): void {
  if (side === 'read' && (fair || fenced))
    throw new InvalidArgumentError('A read lock cannot be fair or fenced.');
}

/** The one implementation of every kind of lock. */
export class RedisLock<H extends Hold = Hold> implements Lock<H> {
  readonly name: string;
  readonly #order: Order<LockResource>;
  readonly #side: 'read' | 'write' | 'any';

  /** @param names Checked, distinct and sorted. */
  constructor(runtime: Runtime, names: readonly string[], variant: LockVariant, internal = false) {
    checkVariant(variant);
    const { side, fair, fenced } = variant;
    const style = side === 'read' ? 'read' : fair ? 'fair' : 'write';
    const handsOver = style === 'write' && !fenced && !internal;
    const resources = names.map((name) => new LockResource(runtime, name, style, handsOver));
    const tokenTtl = fenced ? toTokenTtl(variant.tokenTtl) : 0;
    this.name = names.length === 1 ? names[0]! : names.join(', ');
    this.#side = side ?? 'any';
    this.#order = {
      runtime,
      resources,
      internal,
      complete: fenced ? (claims) => fence(claims, tokenTtl) : undefined,
    };
  }

  withLock<T>(fn: (hold: H) => T, options = NO_OPTIONS): Promise<Awaited<T>> {
    // Not async, which would cost three more promises for each call.
    try {
      checkFunction(fn, 'The first argument of withLock()');
      const { runtime } = this.#order;
      const call = this.#call(options, runtime.waitTime);
      const acquiring = acquire(this.#order, call, options.leaseTime);
      return runAndRelease(runtime, acquiring, fn as (hold: Hold) => T, (refusal) =>
        this.#busy(call, refusal),
      );
    } catch (error) {
      return Promise.reject(error as Error);
    }
  }

  async lock(options = NO_OPTIONS): Promise<H> {
    const call = this.#call(options, this.#order.runtime.waitTime);
    const hold = await acquire(this.#order, call, options.leaseTime);
    if (hold instanceof Refusal) throw this.#busy(call, hold);
    return hold as Hold as H;
  }

  async tryLock(options = NO_OPTIONS): Promise<H | null> {
    const hold = await acquire(this.#order, this.#call(options, 0), options.leaseTime);
    return hold instanceof Refusal ? null : (hold as Hold as H);
  }

  /** Waits for as long as it takes, without the slow-wait warning. Null only with a `waitTime`. */
  async campaign(options: HoldOptions): Promise<ActiveHold | null> {
    const call = this.#call(options, Infinity);
    call.patient = true;
    const hold = await acquire(this.#order, call, undefined);
    return hold instanceof Refusal ? null : hold;
  }

  async isLocked(): Promise<boolean> {
    return (await this.#states()).some(([mode, , reads]) => {
      if (this.#side === 'read') return reads === 1;
      return mode !== 'free' && (this.#side === 'any' || mode !== 'read');
    });
  }

  async remainTimeToLive(): Promise<number> {
    return Math.max(...(await this.#states()).map(([, ttl]) => toTimeToLive(ttl)));
  }

  async forceUnlock(): Promise<boolean> {
    const { runtime, resources } = this.#order;
    const evictions = resources.map(async (resource) => {
      const { main, readers, tag } = resource.keys;
      // Noted first, so that a hold granted just after the eviction is spared.
      const leases = runtime.leases.all().filter((lease) => lease.tenure.key === main);
      if ((await runtime.transport.run(forceUnlock, [main, readers], [this.#side, tag])) === 0) return false;
      for (const lease of leases) lease.lose('it was force-unlocked');
      resource.wakeLocalWaiters();
      return true;
    });
    return (await Promise.all(evictions)).includes(true);
  }

  #call(options: HoldOptions, defaultWait: number): Call {
    if (options !== NO_OPTIONS) checkOptions(options, HOLD_OPTIONS, 'The options of a lock call');
    return new Call(this.#side === 'read' ? 'read-lock' : 'lock', this.name, options, defaultWait);
  }

  #busy(call: Call, { holder }: Refusal): LockNotAcquiredError {
    return lockBusy(this.name, call.waitTime, describeHolder(holder));
  }

  #states(): Promise<[StoredMode, number, 0 | 1][]> {
    const { runtime, resources } = this.#order;
    return Promise.all(resources.map(({ key }) => runtime.transport.run(readState, [key], [])));
  }
}

export function lockBusy(name: string, waitTime: number, holder: string): LockNotAcquiredError {
  return new LockNotAcquiredError(
    `Could not acquire the lock ${quote(name)} within ${waitTime} ms: it is held by ${holder}. Retry later, or raise waitTime.`,
  );
}

/** PTTL's -2 and -1, without the sentinels. */
export function toTimeToLive(pttl: number): number {
  return pttl === -1 ? Infinity : Math.max(0, pttl);
}
