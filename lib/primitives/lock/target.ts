import { ignore, now } from '../../core/clock.js';
import type { Lease } from '../../core/holds/lease.js';
import { takeLease } from '../../core/holds/take.js';
import type { Grant, Refusal, Target } from '../../core/waiting/target.js';
import type { Waiter } from '../../core/waiting/waiter.js';
import { leaveQueue } from './queue.lua.js';
import { acquireRead } from './read.lua.js';
import type { LockResource } from './resource.js';
import { type LockWant, ReadTenure, WriteTenure } from './tenures.js';
import { acquireWrite } from './write.lua.js';

type LockWaiter = Waiter<LockWant, Lease>;

/** One line of this process for a lock, and its tickets in the lock's queue. */
export class LockTarget implements Target<LockWant, Lease> {
  private readonly line: string;
  /** Whether the queue in Redis may have a ticket or a heartbeat of this line. */
  private enrolled = false;
  private queued = false;
  private wasRefused = false;
  /** Readers who were waiting by this time belong to the read phase that let the line in. */
  private phaseOpenedAt = -Infinity;

  constructor(private readonly lock: LockResource) {
    this.line = lock.runtime.identity.next();
  }

  get channels(): string[] {
    return this.lock.keys.channels;
  }

  get resource(): { id: string; name: string } {
    return { id: this.lock.key, name: this.lock.name };
  }

  attempt(waiter: LockWaiter, queued: boolean): Promise<Grant<Lease> | Refusal> {
    const { call, want } = waiter;
    const { runtime, keys, name, style } = this.lock;
    const { duration } = want.terms;
    const ticket = queued ? this.ticketOf(waiter) : '';
    this.queued = queued;
    this.enrolled ||= queued;

    return takeLease(runtime, call, name, want.terms, (id) => {
      if (style !== 'read') {
        const request = runtime.transport.submit(
          acquireWrite,
          [keys.main, keys.queue],
          [id, duration, ticket],
        );
        return [new WriteTenure(want.resource, id), request];
      }
      const request = runtime.transport.submit(
        acquireRead,
        [keys.main, keys.queue, keys.readers, keys.readHold(id)],
        [id, duration, ticket, call.startedAt <= this.phaseOpenedAt ? 1 : 0],
      );
      return [new ReadTenure(want.resource, id, duration), request];
    });
  }

  refused(): void {
    this.wasRefused = true;
    // Within one round of readers, a refusal can follow the grant that took the ticket out.
    this.enrolled ||= this.queued;
  }

  discard(lease: Lease): void {
    lease.discard();
  }

  arrived(waiter: LockWaiter): void {
    const { runtime, keys, style } = this.lock;
    if (style !== 'fair') return;
    // If this fails, the waiter queues when it reaches the front of its line.
    runtime.transport
      .run(acquireWrite, [keys.main, keys.queue], ['', 0, this.ticketOf(waiter)])
      .catch(ignore);
    this.enrolled = true;
  }

  departed(waiter: LockWaiter, granted: boolean, last: boolean): Promise<unknown> | undefined {
    const { runtime, keys, style } = this.lock;
    if (granted) {
      if (this.wasRefused) this.phaseOpenedAt = now();
      // A grant takes out its own ticket, but leaves a fair line's heartbeat.
      this.enrolled = style === 'fair' && (this.wasRefused || waiter.number > 1 || !last);
      this.wasRefused = false;
    }
    if (!this.enrolled || !(last || (style === 'fair' && !granted))) return undefined;
    return runtime.transport
      .run(leaveQueue, [keys.main, keys.queue], [this.ticketOf(waiter), last ? 1 : 0, keys.tag])
      .catch(ignore);
  }

  private ticketOf(waiter: LockWaiter): string {
    return `${this.line}#${this.lock.style === 'fair' ? waiter.number : 0}`;
  }
}
