import { checkName, checkOptions, type Duration, toCount, toLifetime } from '../../core/arguments.js';
import { InvalidArgumentError, quote } from '../../core/errors.js';
import type { Runtime } from '../../core/runtime.js';
import { Call } from '../../core/waiting/call.js';
import { noPermits, PERMIT_OPTIONS, type PermitOptions } from '../../core/waiting/permits.js';
import { Refusal } from '../../core/waiting/target.js';
import { gcra, slidingWindow } from './limiter.lua.js';
import { LimiterTarget } from './target.js';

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

export function toRate(options: RateLimiterOptions): {
  rate: number;
  per: number;
  burst: number | undefined;
} {
  checkOptions(options, ['rate', 'per', 'burst'], "The rate limiter's configuration");
  return {
    rate: toCount(options.rate, 'rate', 1),
    per: toLifetime(options.per, 'per'),
    burst: options.burst === undefined ? undefined : toCount(options.burst, 'burst', 1),
  };
}

export class RedisRateLimiter implements RateLimiter {
  readonly #runtime: Runtime;
  readonly #target: LimiterTarget;
  readonly #capacity: number;

  constructor(
    runtime: Runtime,
    readonly name: string,
    options: RateLimiterOptions,
  ) {
    const { keys, transport } = runtime;
    const main = keys.main(checkName(name, 'The limiter name'));
    const { rate, per, burst } = toRate(options);
    const [kind, scripts] = burst === undefined ? ['window', slidingWindow] : ['gcra', gcra];
    this.#runtime = runtime;
    this.#capacity = burst ?? rate;
    this.#target = new LimiterTarget(
      transport,
      scripts,
      keys.own(`${kind}:${per}`, main),
      `${rate} ${per} ${burst ?? 0}`,
    );
  }

  async acquire(options = NO_OPTIONS): Promise<void> {
    const call = this.#call(options, this.#runtime.waitTime);
    const outcome = await this.#take(call, options);
    if (outcome instanceof Refusal) throw noPermits(call, outcome.retryIn);
  }

  async tryAcquire(options = NO_OPTIONS): Promise<boolean> {
    return (await this.#take(this.#call(options, 0), options)) === true;
  }

  availablePermits(): Promise<number> {
    return this.#target.count();
  }

  #call(options: PermitOptions, defaultWait: number): Call {
    checkOptions(options, PERMIT_OPTIONS, 'The options of a limiter call');
    return new Call('rate-limiter', this.name, options, defaultWait);
  }

  #take(call: Call, { permits = 1 }: PermitOptions): Promise<true | Refusal> | true {
    const count = toCount(permits, 'permits');
    if (count > this.#capacity) {
      throw new InvalidArgumentError(
        `${quote(this.name)} grants at most ${this.#capacity} permits at once, so ${count} can never be granted. Ask for fewer.`,
      );
    }
    if (count === 0) return true;
    const target = this.#target;
    const { lines } = this.#runtime;
    return call.reported(() =>
      lines.wait(`${target.rule} ${target.key}`, () => target, call, undefined, count),
    );
  }
}
