import { Busy, type Grant } from '../../core/waiting/answers.js';
import type { Call } from '../../core/waiting/call.js';
import type { Messages } from '../../core/waiting/wait-queue.js';
import { type WaiterList, Waiter } from '../../core/waiting/waiter.js';
import { type LatchStore, OURS } from './store.js';

/** How often one wait queue has learnt that its latch was open. */
class Sightings {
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

const sightingsByQueue = new WeakMap<WaiterList, Sightings>();
const OPEN: Grant<true> = { value: true, room: Infinity };

/** Goes through on any evidence that the latch has been open since it first looked. */
export class LatchWaiter extends Waiter<true> {
  private firstLook: Promise<boolean> | undefined;
  /** The latch's last opening when it first saw the latch. */
  private opening: string | undefined;
  /** The wait queue's sightings by the time that no news from before the first look could still arrive. */
  private sightingsBefore = Infinity;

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
    this.firstLook = this.look().catch(() => false);
    // Those ahead may have missed the message, and must not keep this waiter at an open latch.
    void this.firstLook.then((isOpen) => isOpen && this.queue.wake());
  }

  async attempt(): Promise<Grant<true> | Busy> {
    // Nothing is awaited before a first look, so that it reaches Redis ahead of the caller's next command.
    const isOpen =
      (this.firstLook !== undefined && (await this.firstLook)) ||
      this.sightings.count > this.sightingsBefore ||
      (await this.look());
    return isOpen ? OPEN : new Busy(Infinity);
  }

  override leave(): undefined {
    if (this.queue.isEmpty)
      for (const channel of this.channels) this.messages.unlisten(channel, this.sightings.hear);
  }

  private get sightings(): Sightings {
    if (!sightingsByQueue.has(this.queue)) sightingsByQueue.set(this.queue, new Sightings());
    return sightingsByQueue.get(this.queue)!;
  }

  private async look(): Promise<boolean> {
    const { sightings, messages } = this;
    const [count, opening] = await this.store.read();
    if (count === 0) sightings.count++;
    if (this.opening === undefined) {
      this.opening = opening;
      void messages.barrier(this.store.channels[1]).then(() => (this.sightingsBefore = sightings.count));
    }
    if (count > 0 && this.isQueued && this.queue.id !== '')
      for (const channel of this.channels) messages.listen(channel, sightings.hear);
    return count === 0 || (opening !== '' && opening !== this.opening);
  }
}
