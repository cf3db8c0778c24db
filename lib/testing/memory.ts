import { now } from '../core/clock.js';
import type { Sent } from '../core/holds/lockable.js';
import type { Listener } from '../core/redis/subscriber.js';
import type { Messages } from '../core/waiting/wait-queue.js';

export function answered<Reply>(reply: Reply): Sent<Reply> {
  return { reply: Promise.resolve(reply), sends: 1, sentAt: now() };
}

/** State shared by the fake client's primitives: channels, the faults that a test has set, and the grants so far. */
export class Memory implements Messages {
  readonly taken: string[] = [];
  readonly faults = new Map<string, 'busy' | 'lost'>();
  /** When each lock's last holder left. */
  readonly history = new Map<string, number>();
  private readonly listeners = new Map<string, Set<Listener>>();

  isBusy(name: string): boolean {
    return this.faults.get(name) === 'busy';
  }

  publish(channel: string): void {
    for (const listener of this.listeners.get(channel) ?? []) listener(undefined);
  }

  listen(channel: string, listener: Listener): void {
    const listeners = this.listeners.get(channel) ?? new Set();
    if (listeners.has(listener)) return;
    this.listeners.set(channel, listeners.add(listener));
    // Something may have changed since the listener last asked.
    listener(undefined);
  }

  unlisten(channel: string, listener: Listener): void {
    this.listeners.get(channel)?.delete(listener);
  }

  /** No message is ever missed or late here. */
  echo(): void {}
  async barrier(): Promise<void> {}
}
