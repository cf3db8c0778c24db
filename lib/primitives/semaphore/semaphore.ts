import { checkOptions, toCount, toDelta } from '../../core/arguments.js';
import { InvalidArgumentError, naming } from '../../core/errors.js';
import { startCall } from '../../core/holds/acquisition.js';
import { Busy, type Call, type Grant } from '../../core/waiting/call.js';
import type { WaitQueues } from '../../core/waiting/wait-queues.js';
import { noPermits, PERMIT_OPTIONS, type PermitOptions } from '../permits.js';
import { Waiter } from '../../core/waiting/waiter.js';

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

/** Where one semaphore's count is kept. */
export interface SemaphoreStore {
  /** Announces that the count has grown. */
  readonly channel: string;
  trySet(permits: number): Promise<boolean>;
  /** The permits left, or -1 if there were too few. */
  take(permits: number, call: Call): Promise<number>;
  /** False, with nothing changed, if the count would not fit Java's int. */
  add(permits: number): Promise<boolean>;
  /** Returns permits that no caller got. Never fails. */
  giveBack(permits: number): void;
  drain(): Promise<number>;
  count(): Promise<number>;
  delete(): Promise<boolean>;
}

class PermitWaiter extends Waiter<true> {
  constructor(
    call: Call,
    permits: number,
    private readonly store: SemaphoreStore,
  ) {
    super(call, permits, call.inTransaction);
  }

  get channels(): string[] {
    return [this.store.channel];
  }

  async attempt(): Promise<Grant<true> | Busy> {
    const left = await this.store.take(this.permits, this.call);
    return left < 0
      ? new Busy(Infinity)
      : { value: true, room: Math.max(1, Math.floor(left / this.permits)) };
  }

  override discard(): void {
    this.store.giveBack(this.permits);
  }
}

export class CountingSemaphore implements Semaphore {
  readonly #queues: WaitQueues;
  readonly #store: SemaphoreStore;

  constructor(
    readonly name: string,
    queues: WaitQueues,
    store: SemaphoreStore,
  ) {
    this.#queues = queues;
    this.#store = store;
  }

  async trySetPermits(permits: number): Promise<boolean> {
    const set = await this.#store.trySet(toCount(permits, 'permits'));
    this.#queues.messages.echo(this.#store.channel);
    return set;
  }

  async acquire(options: PermitOptions = {}): Promise<void> {
    const call = this.#call(options, this.#queues.waitTime);
    if (!(await this.#take(call, options))) throw noPermits(call);
  }

  async tryAcquire(options: PermitOptions = {}): Promise<boolean> {
    return this.#take(this.#call(options, 0), options);
  }

  async release(permits = 1): Promise<void> {
    await this.addPermits(toCount(permits, 'permits'));
  }

  availablePermits(): Promise<number> {
    return this.#store.count();
  }

  async addPermits(permits: number): Promise<void> {
    const change = toDelta(permits, 'permits');
    if (change === 0) return;
    if (!(await this.#store.add(change))) {
      throw new InvalidArgumentError(
        ...naming`Adding ${change} would take the semaphore ${this.name} past 2,147,483,647 permits.`,
      );
    }
    this.#queues.messages.echo(this.#store.channel);
  }

  drainPermits(): Promise<number> {
    return this.#store.drain();
  }

  delete(): Promise<boolean> {
    return this.#store.delete();
  }

  #call(options: PermitOptions, defaultWait: number | undefined): Call {
    checkOptions(options, PERMIT_OPTIONS, 'The options of a semaphore call');
    return startCall(this.#queues, 'semaphore', this.name, options, defaultWait);
  }

  async #take(call: Call, { permits = 1 }: PermitOptions): Promise<boolean> {
    const count = toCount(permits, 'permits');
    if (count === 0) return true;
    const waiter = new PermitWaiter(call, count, this.#store);
    return (await call.reported(() => this.#queues.wait(`semaphore ${this.name}`, waiter))) === true;
  }
}
