import { checkName, checkOptions, toCount, toDelta } from '../../core/arguments.js';
import { now } from '../../core/clock.js';
import { InvalidArgumentError, quote } from '../../core/errors.js';
import { limitConfirmation } from '../../core/holds/take.js';
import type { Runtime } from '../../core/runtime.js';
import { Call } from '../../core/waiting/call.js';
import { noPermits, PERMIT_OPTIONS, type PermitOptions } from '../../core/waiting/permits.js';
import { Refusal, type Target } from '../../core/waiting/target.js';
import {
  addPermits,
  countPermits,
  deleteSemaphore,
  drainPermits,
  setPermits,
  takePermits,
} from './semaphore.lua.js';

/** A counter of permits. Anyone may release, nobody owns a permit, and nothing expires. */
export interface Semaphore {
  readonly name: string;
  /** Sets the count if the semaphore does not exist yet. */
  trySetPermits(permits: number): Promise<boolean>;
  /** Waits, and rejects with `LimitExceededError` when `waitTime` runs out. */
  acquire(options?: PermitOptions): Promise<void>;
  /** One attempt, unless `waitTime` is given. */
  tryAcquire(options?: PermitOptions): Promise<boolean>;
  release(permits?: number): Promise<void>;
  availablePermits(): Promise<number>;
  /** A negative number takes permits away, and may take the count below zero. */
  addPermits(permits: number): Promise<void>;
  /** Takes every free permit, and resolves to how many there were. */
  drainPermits(): Promise<number>;
  delete(): Promise<boolean>;
}

export class RedisSemaphore implements Semaphore {
  readonly #runtime: Runtime;
  readonly #key: string;
  readonly #channel: string;

  constructor(
    runtime: Runtime,
    readonly name: string,
  ) {
    const { keys } = runtime;
    this.#runtime = runtime;
    this.#key = keys.main(checkName(name, 'The semaphore name'));
    this.#channel = `${keys.prefix}redisson_sc:${keys.javaTag(this.#key)}`;
  }

  async trySetPermits(permits: number): Promise<boolean> {
    const set = await this.#runtime.transport.run(
      setPermits,
      [this.#key],
      [toCount(permits, 'permits'), this.#channel],
    );
    this.#wakeLocalWaiters();
    return set === 1;
  }

  async acquire(options: PermitOptions = {}): Promise<void> {
    const call = this.#call(options, this.#runtime.waitTime);
    if (!(await this.#take(call, options))) throw noPermits(call);
  }

  async tryAcquire(options: PermitOptions = {}): Promise<boolean> {
    return this.#take(this.#call(options, 0), options);
  }

  async release(permits = 1): Promise<void> {
    await this.addPermits(toCount(permits, 'permits'));
  }

  availablePermits(): Promise<number> {
    return this.#runtime.transport.run(countPermits, [this.#key], []);
  }

  async addPermits(permits: number): Promise<void> {
    const change = toDelta(permits, 'permits');
    if (change === 0) return;
    if ((await this.#runtime.transport.run(addPermits, [this.#key], [change, this.#channel])) === 0) {
      throw new InvalidArgumentError(
        `Adding ${change} would take ${quote(this.name)} past 2,147,483,647 permits.`,
      );
    }
    this.#wakeLocalWaiters();
  }

  drainPermits(): Promise<number> {
    const request = this.#runtime.transport.submit(drainPermits, [this.#key], []);
    request.onOrphaned = (taken) => this.#giveBack(taken);
    return request.reply;
  }

  async delete(): Promise<boolean> {
    return (await this.#runtime.transport.run(deleteSemaphore, [this.#key], [])) === 1;
  }

  #call(options: PermitOptions, defaultWait: number): Call {
    checkOptions(options, PERMIT_OPTIONS, 'The options of a semaphore call');
    return new Call('semaphore', this.name, options, defaultWait);
  }

  async #take(call: Call, { permits = 1 }: PermitOptions): Promise<boolean> {
    const count = toCount(permits, 'permits');
    if (count === 0) return true;
    const { lines } = this.#runtime;
    const outcome = await call.reported(() =>
      lines.wait(this.#lineKey, () => this.#target(), call, undefined, count),
    );
    return !(outcome instanceof Refusal);
  }

  get #lineKey(): string {
    return `semaphore ${this.#key}`;
  }

  #target(): Target<undefined, number> {
    return {
      channels: [this.#channel],
      attempt: async ({ call, permits }) => {
        const request = this.#runtime.transport.submit(takePermits, [this.#key], [permits]);
        request.onOrphaned = (left) => left >= 0 && this.#giveBack(permits);
        const left = await limitConfirmation(request, call).reply;
        return left < 0
          ? new Refusal(Infinity)
          : { value: permits, room: Math.max(1, Math.floor(left / permits)) };
      },
      discard: (permits) => this.#giveBack(permits),
    };
  }

  /** Returns permits that no caller got. It is repeated only when Redis shows that it did not run. */
  #giveBack(permits: number, until = now() + this.#runtime.transport.environment.receiptLife): void {
    if (permits === 0) return;
    const { transport, log } = this.#runtime;
    const request = transport.submit(addPermits, [this.#key], [permits, this.#channel]);
    request.onUnrun = () => {
      if (now() < until) return void setTimeout(() => this.#giveBack(permits, until), 250).unref();
      log.error(
        `${permits} unused permits of ${quote(this.name)} could not be returned. Add them with addPermits().`,
      );
    };
    request.reply.then(
      () => this.#wakeLocalWaiters(),
      (error: Error) => log.warn('give back', `Unused permits have not been returned yet. ${error.message}`),
    );
  }

  #wakeLocalWaiters(): void {
    this.#runtime.lines.find(this.#lineKey)?.wakeUnlessListening();
  }
}
