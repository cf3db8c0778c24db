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

export function countDownLatch(name: string, queues: WaitQueues, store: LatchStore): CountDownLatch {
  return {
    name,
    trySetCount: async (count) => store.trySet(toCount(count, 'count')),
    countDown: () => store.countDown(),
    getCount: async () => (await store.read())[0],
    delete: () => store.delete(),
    async await(options = {}) {
      checkOptions(options, WAIT_OPTIONS, 'The options of await()');
      const call = startCall(queues, 'latch', name, options, queues.waitTime);
      const waiter = new LatchWaiter(call, store, queues.messages);
      const outcome = await call.reported(() => {
        const waiting = queues.wait(`latch ${name}`, waiter);
        waiter.lookAhead();
        return waiting;
      });
      return outcome === true;
    },
  };
}
