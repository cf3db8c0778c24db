import { checkOptions, type Duration, toCount, toLifetime } from '../../core/arguments.js';
import { InvalidArgumentError, quote } from '../../core/errors.js';
import { startCall } from '../../core/holds/scope.js';
import { Busy } from '../../core/waiting/answers.js';
import type { Call } from '../../core/waiting/call.js';
import type { Lines } from '../../core/waiting/lines.js';
import { noPermits, PERMIT_OPTIONS, type PermitOptions } from '../permits.js';
import { LimiterWaiter } from './limiter-waiter.js';
import type { LimiterStore, Rate } from './store.js';

export interface RateLimiterOptions {
  /** Permits in each `per`. */
  rate: number | string;
  per: Duration;
  /** Switches to GCRA: at most this many at once, refilled evenly at the rate, in constant memory. */
  burst?: number | string;
}

/** Limits how often. Limiters count together if they agree on the name, `per`, and having a `burst`. */
export interface RateLimiter {
  readonly name: string;
  /** Waits its turn. If that cannot come within `waitTime`, rejects at once with `LimitExceededError`. */
  acquire(options?: PermitOptions): Promise<void>;
  /** One attempt, unless `waitTime` is given. */
  tryAcquire(options?: PermitOptions): Promise<boolean>;
  availablePermits(): Promise<number>;
}

const NO_OPTIONS: PermitOptions = {};

export function toRate(options: RateLimiterOptions): Rate {
  checkOptions(options, ['rate', 'per', 'burst'], "The rate limiter's configuration");
  return {
    rate: toCount(options.rate, 'rate', 1),
    per: toLifetime(options.per, 'per'),
    burst: options.burst === undefined ? undefined : toCount(options.burst, 'burst', 1),
  };
}

export class Limiter implements RateLimiter {
  readonly #lines: Lines;
  readonly #store: LimiterStore;
  readonly #capacity: number;
  readonly #line: string;

  constructor(
    readonly name: string,
    { rate, per, burst }: Rate,
    lines: Lines,
    store: LimiterStore,
  ) {
    this.#lines = lines;
    this.#store = store;
    this.#capacity = burst ?? rate;
    this.#line = `limiter ${rate} ${per} ${burst} ${name}`;
  }

  async acquire(options = NO_OPTIONS): Promise<void> {
    const call = this.#call(options, this.#lines.waitTime);
    const outcome = await this.#take(call, options);
    if (outcome instanceof Busy) throw noPermits(call, outcome.retryIn);
  }

  async tryAcquire(options = NO_OPTIONS): Promise<boolean> {
    return (await this.#take(this.#call(options, 0), options)) === true;
  }

  availablePermits(): Promise<number> {
    return this.#store.count();
  }

  #call(options: PermitOptions, defaultWait: number | undefined): Call {
    checkOptions(options, PERMIT_OPTIONS, 'The options of a limiter call');
    return startCall(this.#lines, 'rate-limiter', this.name, options, defaultWait);
  }

  #take(call: Call, { permits = 1 }: PermitOptions): Promise<true | Busy> | true {
    const count = toCount(permits, 'permits');
    if (count > this.#capacity) {
      throw new InvalidArgumentError(
        `${quote(this.name)} grants at most ${this.#capacity} permits at once, so ${count} can never be granted. Ask for fewer.`,
      );
    }
    if (count === 0) return true;
    const waiter = new LimiterWaiter(call, count, this.#store);
    return call.reported(() => {
      const outcome = this.#lines.wait(this.#line, waiter);
      // A sleeping line would not tell a hopeless newcomer until its next permit is due.
      if (waiter.number > 1 && call.deadline < Infinity) waiter.line.wake();
      return outcome;
    });
  }
}
