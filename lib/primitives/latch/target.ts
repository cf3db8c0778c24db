import type { Runtime } from '../../core/runtime.js';
import { type Grant, Refusal, type Target } from '../../core/waiting/target.js';
import type { Waiter } from '../../core/waiting/waiter.js';
import { readLatch } from './latch.lua.js';

/** What a waiter knows of the closed latch that it first saw. */
export interface Watch {
  /** The latch's last opening at that time. */
  opening?: string;
  /** How many messages the line had heard when no older one could still arrive. */
  messages?: number;
}

const OPEN: Grant<true> = { value: true, room: Infinity };

/** Lets a waiter through on any evidence that the latch has been open since it first looked. */
export class LatchTarget implements Target<Watch, true> {
  readonly channels: [string];
  private readonly firstLooks = new WeakMap<Watch, Promise<boolean>>();
  private messages = 0;

  constructor(
    private readonly runtime: Runtime,
    private readonly keys: [latch: string, opening: string],
    channel: string,
  ) {
    this.channels = [channel];
  }

  /** Waiters behind the first must look too, or they could miss an opening before their turn. */
  arrived({ want }: Waiter<Watch, true>): void {
    this.firstLooks.set(
      want,
      this.look(want).catch(() => false),
    );
  }

  async attempt({ want }: Waiter<Watch, true>): Promise<Grant<true> | Refusal> {
    const isOpen =
      (await this.firstLooks.get(want)) ||
      this.messages > (want.messages ?? Infinity) ||
      (await this.look(want));
    return isOpen ? OPEN : new Refusal(Infinity);
  }

  /** Each of Java's messages means that the latch was open just then: counted down, deleted or set anew. */
  heard(): void {
    this.messages++;
  }

  private async look(watch: Watch): Promise<boolean> {
    const [count, opening] = await this.runtime.transport.run(readLatch, this.keys, []);
    if (watch.opening === undefined) {
      watch.opening = opening;
      void this.runtime.lines.subscriber
        .barrier(this.channels[0])
        .then(() => (watch.messages = this.messages));
    }
    return count === 0 || (opening !== '' && opening !== watch.opening);
  }
}
