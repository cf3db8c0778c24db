import { ignore, now } from '../../core/clock.js';
import type { Transport } from '../../core/redis/transport.js';
import type { Queue, Waiter } from '../../core/waiting/waiter.js';
import type { BlockingAttempts } from './blocking.js';
import type { LockKeys } from './keys.js';
import { leaveQueue } from './queue.lua.js';
import { acquireWrite } from './write.lua.js';

const JAVA_THREAD = /^[\da-f-]+:-?\d+$/;

/** When each line was last let in after being kept out. */
const admittedAt = new WeakMap<Queue, number>();

/** The places of this client's waiters in a lock's queue in Redis: one for each fair caller, else one a line. */
export class Tickets {
  constructor(
    private readonly transport: Transport,
    private readonly keys: LockKeys,
    private readonly fair: boolean,
    private readonly blocking?: BlockingAttempts,
  ) {}

  /** Only the release of one of our writers pushes. Without a holder, such a writer is about to enter. */
  canBlockBehind(holder: string | undefined): boolean {
    const pushes = holder === undefined || (holder.includes('/') && holder.endsWith(':write'));
    return pushes && this.blocking?.isAvailable(this.keys) === true;
  }

  channelsBehind(holder: string): string[] {
    return JAVA_THREAD.test(holder) ? [this.keys.javaFairChannel] : [];
  }

  /** Empty for a caller who will not wait. */
  of({ line, number }: Waiter): string {
    return line.id && `${line.id}#${this.fair ? number : 0}`;
  }

  /** Readers who were waiting when their line was let in belong to that read phase. */
  wasAdmitted({ line, call }: Waiter): boolean {
    return call.startedAt <= (admittedAt.get(line) ?? -Infinity);
  }

  /** The first of a line queues with its attempt. If this fails, so does a later one when it gets there. */
  join(waiter: Waiter): void {
    if (!this.fair || waiter.number === 1 || !waiter.inLine) return;
    this.transport
      .run(acquireWrite, [this.keys.main, this.keys.queue], ['', 0, this.of(waiter)])
      .catch(ignore);
  }

  leave(waiter: Waiter, granted: boolean): Promise<unknown> | undefined {
    const { line, busy, number } = waiter;
    const last = line.isEmpty;
    if (granted && busy) admittedAt.set(line, now());
    // A grant takes out its own ticket, but leaves a fair line's heartbeat.
    const leavesTrace = granted ? this.fair && last && (busy !== undefined || number > 1) : this.fair || last;
    if (!leavesTrace || line.id === '') return undefined;
    const { main, queue, tag } = this.keys;
    return this.transport.run(leaveQueue, [main, queue], [this.of(waiter), last ? 1 : 0, tag]).catch(ignore);
  }
}
