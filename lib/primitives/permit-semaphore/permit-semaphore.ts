import { checkFunction, checkName, checkOptions, toCount } from '../../core/arguments.js';
import { acquire, HOLD_OPTIONS, type HoldOptions, runAndRelease } from '../../core/holds/acquire.js';
import type { ActiveHold, Hold } from '../../core/holds/hold.js';
import type { Runtime } from '../../core/runtime.js';
import { Call } from '../../core/waiting/call.js';
import { noPermits } from '../../core/waiting/permits.js';
import { Refusal } from '../../core/waiting/target.js';
import { countUsedPermits } from './permits.lua.js';
import { PermitResource } from './resource.js';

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

const CALL_OPTIONS = [...HOLD_OPTIONS, 'permits'];

export class RedisPermitSemaphore implements PermitExpirableSemaphore {
  readonly #runtime: Runtime;
  readonly #key: string;
  readonly #limit: number;

  constructor(
    runtime: Runtime,
    readonly name: string,
    options: PermitSemaphoreOptions,
  ) {
    checkOptions(options, ['permits'], "The semaphore's configuration");
    this.#runtime = runtime;
    this.#key = runtime.keys.own('permits', runtime.keys.main(checkName(name, 'The semaphore name')));
    this.#limit = toCount(options.permits, 'permits', 1);
  }

  async withPermit<T>(fn: (hold: Hold) => T, options: PermitHoldOptions = {}): Promise<Awaited<T>> {
    checkFunction(fn, 'The first argument of withPermit()');
    const call = this.#call(options, this.#runtime.waitTime);
    return runAndRelease(this.#runtime, this.#take(call, options), fn, () => noPermits(call));
  }

  async acquire(options: PermitHoldOptions = {}): Promise<Hold> {
    const call = this.#call(options, this.#runtime.waitTime);
    const hold = await this.#take(call, options);
    if (hold instanceof Refusal) throw noPermits(call);
    return hold;
  }

  async tryAcquire(options: PermitHoldOptions = {}): Promise<Hold | null> {
    const hold = await this.#take(this.#call(options, 0), options);
    return hold instanceof Refusal ? null : hold;
  }

  async availablePermits(): Promise<number> {
    return Math.max(0, this.#limit - (await this.#runtime.transport.run(countUsedPermits, [this.#key], [])));
  }

  #call(options: PermitHoldOptions, defaultWait: number): Call {
    checkOptions(options, CALL_OPTIONS, 'The options of a semaphore call');
    return new Call('permit', this.name, options, defaultWait);
  }

  #take(call: Call, { permits = 1, leaseTime }: PermitHoldOptions): Promise<ActiveHold | Refusal> {
    const runtime = this.#runtime;
    const count = toCount(permits, 'permits', 1, this.#limit);
    const resource = new PermitResource(runtime, this.name, this.#key, count, this.#limit);
    return acquire({ runtime, resources: [resource] }, call, leaseTime);
  }
}
