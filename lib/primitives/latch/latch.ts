import { checkOptions, toCount } from '../../core/arguments.js';
import { startCall } from '../../core/holds/acquisition.js';
import { WAIT_OPTIONS, type WaitOptions } from '../../core/waiting/call.js';
import type { WaitQueues } from '../../core/waiting/wait-queues.js';
import { LatchWaiter } from './latch-waiter.js';
import type { LatchStore } from './store.js';

/** A gate that opens when its count reaches zero. A latch that was never set is open. */
export interface CountDownLatch {
  readonly name: string;
  /** Sets the count if the latch is open. */
  trySetCount(count: number): Promise<boolean>;
  countDown(): Promise<void>;
  getCount(): Promise<number>;
  /** Resolves to true once the latch opens, or to false when `waitTime` runs out. */
  await(options?: WaitOptions): Promise<boolean>;
  /** Opens the latch, and resolves to whether it was closed. */
  delete(): Promise<boolean>;
}

export class Latch implements CountDownLatch {
  readonly #queues: WaitQueues;
  readonly #store: LatchStore;

  constructor(
    readonly name: string,
    queues: WaitQueues,
    store: LatchStore,
  ) {
    this.#queues = queues;
    this.#store = store;
  }

  async trySetCount(count: number): Promise<boolean> {
    return this.#store.trySet(toCount(count, 'count'));
  }

  countDown(): Promise<void> {
    return this.#store.countDown();
  }

  async getCount(): Promise<number> {
    const [count] = await this.#store.read();
    return count;
  }

  async await(options: WaitOptions = {}): Promise<boolean> {
    checkOptions(options, WAIT_OPTIONS, 'The options of await()');
    const call = startCall(this.#queues, 'latch', this.name, options, this.#queues.waitTime);
    const waiter = new LatchWaiter(call, this.#store, this.#queues.messages);
    const outcome = await call.reported(() => {
      const waiting = this.#queues.wait(`latch ${this.name}`, waiter);
      waiter.lookAhead();
      return waiting;
    });
    return outcome === true;
  }

  delete(): Promise<boolean> {
    return this.#store.delete();
  }
}
