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

export function countingSemaphore(name: string, queues: WaitQueues, store: SemaphoreStore): Semaphore {
  /** Resolves to the call if it was refused. */
  async function take(options: PermitOptions, defaultWait: number | undefined): Promise<Call | undefined> {
    checkOptions(options, PERMIT_OPTIONS, 'The options of a semaphore call');
    const call = startCall(queues, 'semaphore', name, options, defaultWait);
    const { permits = 1 } = options;
    const waiter = new PermitWaiter(call, toCount(permits, 'permits'), store);
    if (waiter.permits === 0) return undefined;
    return (await call.reported(() => queues.wait(`semaphore ${name}`, waiter))) === true ? undefined : call;
  }

  async function add(change: number): Promise<void> {
    if (change === 0) return;
    if (!(await store.add(change))) {
      throw new InvalidArgumentError(
        ...naming`Adding ${change} would take the semaphore ${name} past 2,147,483,647 permits.`,
      );
    }
    queues.messages.echo(store.channel);
  }

  return {
    name,
    async trySetPermits(permits) {
      const set = await store.trySet(toCount(permits, 'permits'));
      queues.messages.echo(store.channel);
      return set;
    },
    async acquire(options = {}) {
      const refused = await take(options, queues.waitTime);
      if (refused) throw noPermits(refused);
    },
    tryAcquire: async (options = {}) => (await take(options, 0)) === undefined,
    release: async (permits = 1) => add(toCount(permits, 'permits')),
    addPermits: async (permits) => add(toDelta(permits, 'permits')),
    availablePermits: () => store.count(),
    drainPermits: () => store.drain(),
    delete: () => store.delete(),
  };
}
