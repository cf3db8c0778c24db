import type { Runtime } from '../../core/runtime.js';
import { type Grant, Refusal, type Target } from '../../core/waiting/target.js';
import type { Waiter } from '../../core/waiting/waiter.js';
import { OURS, readLatch } from './latch.lua.js';

/** What a waiter knows of the closed latch that it first saw. */
export interface Watch {
  /** The latch's last opening at that time. */
  opening?: string;
  /** How often the line had learnt of an open latch when no older news could still arrive. */
  sightings?: number;
}

const OPEN: Grant<true> = { value: true, room: Infinity };

/** Lets a waiter through on any evidence that the latch has been open since it first looked. */
export class LatchTarget implements Target<Watch, true> {
  readonly channels: [own: string, java: string];
  private readonly firstLooks = new WeakMap<Watch, Promise<boolean>>();
  private sightings = 0;
  private nextMessageIsOurs = false;

  constructor(
    private readonly runtime: Runtime,
    private readonly keys: [latch: string, opening: string],
    channel: string,
  ) {
    this.channels = [keys[1], channel];
  }

  /** Waiters behind the first must look too, or they could miss an opening before their turn. */
  arrived({ want }: Waiter<Watch, true>): void {
    const firstLook = this.look(want).catch(() => false);
    this.firstLooks.set(want, firstLook);
    // Those ahead may have missed the message, and must not keep this waiter at an open latch.
    void firstLook.then((isOpen) => isOpen && this.runtime.lines.find(this.keys[1])?.wake());
  }

  async attempt({ want }: Waiter<Watch, true>): Promise<Grant<true> | Refusal> {
    // Nothing is awaited before a first look, so that it reaches Redis ahead of the caller's next command.
    const firstLook = this.firstLooks.get(want);
    const isOpen =
      (firstLook !== undefined && (await firstLook)) ||
      this.sightings > (want.sightings ?? Infinity) ||
      (await this.look(want));
    return isOpen ? OPEN : new Refusal(Infinity);
  }

  /**
   * Each of Java's messages means that the latch was open just then: counted down, deleted or set anew.
   * Ours prove nothing, as all databases of a server share its channels. For those, the keys decide.
   */
  heard(message: string): void {
    if (message !== OURS && !this.nextMessageIsOurs) this.sightings++;
    this.nextMessageIsOurs = message === OURS;
  }

  private async look(watch: Watch): Promise<boolean> {
    const [count, opening] = await this.runtime.transport.run(readLatch, this.keys, []);
    if (count === 0) this.sightings++;
    if (watch.opening === undefined) {
      watch.opening = opening;
      void this.runtime.lines.subscriber
        .barrier(this.channels[1])
        .then(() => (watch.sightings = this.sightings));
    }
    return count === 0 || (opening !== '' && opening !== watch.opening);
  }
}
