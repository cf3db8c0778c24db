import { checkOptions, type Duration, toCount, toLifetime } from '../../core/arguments.js';
import { InvalidArgumentError, naming } from '../../core/errors.js';
import { startCall } from '../../core/holds/acquisition.js';
import { Busy } from '../../core/waiting/call.js';
import type { WaitQueues } from '../../core/waiting/wait-queues.js';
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

export interface Consumption {
  readonly allowed: boolean;
  /** The permits that are free after this call. */
  readonly remaining: number;
  /** Milliseconds until the same call could be allowed. 0 if it was. */
  readonly retryAfter: number;
}

/** Limits how often. Limiters count together if they agree on the name, `per`, and having a `burst`. */
export interface RateLimiter {
  readonly name: string;
  /** Waits its turn. If that cannot come within `waitTime`, rejects at once with `LimitExceededError`. */
  acquire(options?: PermitOptions): Promise<void>;
  /** One attempt, unless `waitTime` is given. */
  tryAcquire(options?: PermitOptions): Promise<boolean>;
  /** One attempt, in one round trip, with what a response's headers need. */
  consume(options?: Pick<PermitOptions, 'permits' | 'label'>): Promise<Consumption>;
  availablePermits(): Promise<number>;
  /** Forgets what was taken. Callers who wait in other processes do not hear of it. */
  reset(): Promise<void>;
}

const NO_OPTIONS: PermitOptions = {};
const CONSUME_OPTIONS = ['permits', 'label'];

export function toRate(options: RateLimiterOptions): Rate {
  checkOptions(options, ['rate', 'per', 'burst'], "The rate limiter's configuration");
  return {
    rate: toCount(options.rate, 'rate', 1),
    per: toLifetime(options.per, 'per'),
    burst: options.burst === undefined ? undefined : toCount(options.burst, 'burst', 1),
  };
}

export function checkPermits(name: string, permits: number, capacity: number): number {
  if (permits <= capacity) return permits;
  throw new InvalidArgumentError(
    ...naming`The limiter ${name} grants at most ${capacity} permits at once, so ${permits} can never be granted. Ask for fewer.`,
  );
}

export class Limiter implements RateLimiter {
  readonly #queues: WaitQueues;
  readonly #store: LimiterStore;
  readonly #capacity: number;
  readonly #queue: string;

  /** @param rule Callers wait behind each other if they agree on this and the name. */
  constructor(
    readonly name: string,
    capacity: number,
    rule: string,
    queues: WaitQueues,
    store: LimiterStore,
  ) {
    this.#queues = queues;
    this.#store = store;
    this.#capacity = capacity;
    this.#queue = `limiter ${rule} ${name}`;
  }

  static of(name: string, { rate, per, burst }: Rate, queues: WaitQueues, store: LimiterStore): Limiter {
    return new Limiter(name, burst ?? rate, `${rate} ${per} ${burst}`, queues, store);
  }

  async acquire(options = NO_OPTIONS): Promise<void> {
    const waiter = this.#waiter(options, PERMIT_OPTIONS, this.#queues.waitTime);
    const outcome = await this.#take(waiter);
    if (outcome instanceof Busy) throw noPermits(waiter.call, outcome.retryIn);
  }

  async tryAcquire(options = NO_OPTIONS): Promise<boolean> {
    return (await this.#take(this.#waiter(options, PERMIT_OPTIONS, 0))) === true;
  }

  async consume(options = NO_OPTIONS): Promise<Consumption> {
    const waiter = this.#waiter(options, CONSUME_OPTIONS, 0);
    const outcome = await this.#take(waiter);
    return {
      allowed: outcome === true,
      remaining: waiter.permits === 0 ? await this.#store.count() : waiter.remaining,
      retryAfter: outcome === true ? 0 : outcome.retryIn,
    };
  }

  availablePermits(): Promise<number> {
    return this.#store.count();
  }

  async reset(): Promise<void> {
    await this.#store.reset();
    this.#queues.find(this.#queue)?.wake();
  }

  #waiter(options: PermitOptions, known: readonly string[], defaultWait: number | undefined): LimiterWaiter {
    checkOptions(options, known, 'The options of a limiter call');
    const { permits = 1 } = options;
    const call = startCall(this.#queues, 'rate-limiter', this.name, options, defaultWait);
    const count = checkPermits(this.name, toCount(permits, 'permits'), this.#capacity);
    return new LimiterWaiter(call, count, this.#store);
  }

  #take(waiter: LimiterWaiter): Promise<true | Busy> | true {
    const { call, permits } = waiter;
    if (permits === 0) return true;
    return call.reported(() => {
      const outcome = this.#queues.wait(this.#queue, waiter);
      // Wake the wait queue, so that a caller who cannot meet its deadline is rejected now, not at the next permit.
      if (waiter.number > 1 && call.deadline < Infinity) waiter.queue.wake();
      return outcome;
    });
  }
}
