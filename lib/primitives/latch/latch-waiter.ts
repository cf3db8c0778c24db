import { Busy, type Call, type Grant } from '../../core/waiting/call.js';
import type { Messages } from '../../core/waiting/wait-queue.js';
import { type WaiterList, Waiter } from '../../core/waiting/waiter.js';
import { type LatchStore, OURS } from './store.js';

/** Counts the times that one wait queue has seen its latch open. */
class OpenCount {
  count = 0;
  private nextIsOurs = false;

  /**
   * Each of Java's messages means that the latch was open just then: counted down, deleted or set anew.
   * Ours prove nothing, as all databases of a server share its channels. For those, the keys decide.
   */
  readonly hear = (message: string | undefined): void => {
    if (message === undefined) return;
    if (message !== OURS && !this.nextIsOurs) this.count++;
    this.nextIsOurs = message === OURS;
  };
}

const openCounts = new WeakMap<WaiterList, OpenCount>();
const OPEN: Grant<true> = { value: true, room: Infinity };

/** Resolves on any evidence that the latch has been open since this waiter's first read, even if it was set again. */
export class LatchWaiter extends Waiter<true> {
  private firstRead: Promise<boolean> | undefined;
  /** The latch's last opening when it first saw the latch. */
  private opening: string | undefined;
  /** The wait queue's count of openings once every message published before the first read has arrived. */
  private openCountBefore = Infinity;

  constructor(
    call: Call,
    private readonly store: LatchStore,
    private readonly messages: Messages,
  ) {
    super(call);
  }

  get channels(): readonly string[] {
    return this.store.channels;
  }

  /** Waiters behind the first must look too, or they could miss an opening before they reach the front. */
  lookAhead(): void {
    if (this.number === 1) return;
    this.firstRead = this.look().catch(() => false);
    // Those ahead may have missed the message, and must not keep this waiter at an open latch.
    void this.firstRead.then((isOpen) => isOpen && this.queue.wake());
  }

  async attempt(): Promise<Grant<true> | Busy> {
    // Nothing is awaited before a first look, so that it reaches Redis ahead of the caller's next command.
    const isOpen =
      (this.firstRead !== undefined && (await this.firstRead)) ||
      this.openCount.count > this.openCountBefore ||
      (await this.look());
    return isOpen ? OPEN : new Busy(Infinity);
  }

  override leave(): undefined {
    if (this.queue.isEmpty)
      for (const channel of this.channels) this.messages.unlisten(channel, this.openCount.hear);
  }

  private get openCount(): OpenCount {
    if (!openCounts.has(this.queue)) openCounts.set(this.queue, new OpenCount());
    return openCounts.get(this.queue)!;
  }

  private async look(): Promise<boolean> {
    const { openCount, messages } = this;
    const [count, opening] = await this.store.read();
    if (count === 0) openCount.count++;
    if (this.opening === undefined) {
      this.opening = opening;
      void messages.barrier(this.store.channels[1]).then(() => (this.openCountBefore = openCount.count));
    }
    if (count > 0 && this.isQueued && this.queue.id !== '')
      for (const channel of this.channels) messages.listen(channel, openCount.hear);
    return count === 0 || (opening !== '' && opening !== this.opening);
  }
}
