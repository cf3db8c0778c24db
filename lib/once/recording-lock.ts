import { now } from '../core/clock.js';
import type { LeaseClient } from '../core/holds/lease.js';
import type { Lease, Resource, Sent, Taken } from '../core/holds/resource.js';
import { currentScope, type Unit, unitsIn } from '../core/holds/scope.js';
import type { Waiter } from '../core/waiting/waiter.js';
import type { RecordStore } from './store.js';

interface Result {
  readonly text: string;
  readonly ttl: number;
  /** The units of work that may yet undo it. */
  readonly units: readonly Unit[];
}

/** How long a record is retried through an outage. */
const RETRY_TIME = 3_600_000;

/**
 * A lock whose release first writes the record of the work done under it. Whoever releases it, and
 * however often that is retried, no duplicate gets the lock before it can see the record.
 */
export class RecordingLock implements Resource {
  readonly mode = 'exclusive';
  readonly name: string;
  readonly key: string;
  readonly line: string;
  readonly channels: readonly string[];
  readonly tickets: Resource['tickets'];
  /** Shared, like `result`, by all the calls that re-enter this lock. */
  isRunning = false;
  result: Result | undefined;
  private isRetrying = false;

  constructor(
    private readonly client: LeaseClient,
    private readonly lock: Resource,
    private readonly record: RecordStore,
  ) {
    ({
      name: this.name,
      key: this.key,
      line: this.line,
      channels: this.channels,
      tickets: this.tickets,
    } = lock);
  }

  /**
   * The units around the call keep this lock until they end. If one of them fails, before or after the
   * work has returned, the work is undone and leaves no record.
   */
  async run<Done extends { text: string }>(ttl: number, work: () => Promise<Done>): Promise<Done> {
    const units = unitsIn(currentScope());
    let isUndone = false;
    for (const unit of units) {
      unit.atEnd(this.client, `once ${this.client.identity.next()}`, (succeeded) => {
        isUndone ||= !succeeded;
        if (isUndone && this.result?.units === units) this.result = undefined;
      });
    }
    this.isRunning = true;
    try {
      const done = await work();
      if (!isUndone) this.result = { text: done.text, ttl, units };
      return done;
    } finally {
      this.isRunning = false;
    }
  }

  take(lease: Lease, waiter: Waiter): Taken {
    return this.lock.take(lease, waiter);
  }

  renew(lease: Lease, duration: number): Sent<number> {
    return this.lock.renew(lease, duration);
  }

  revoke(lease: Lease): Promise<unknown> {
    return this.lock.revoke(lease);
  }

  release(lease: Lease): Sent<number> {
    // A shutdown releases the lock even while a unit is open, and that unit may still fail.
    if (!this.result?.units.every(({ released }) => released)) return this.lock.release(lease);
    const sent = { sends: 0, sentAt: 0 };
    const reply = this.write().then(async () => {
      const request = this.lock.release(lease);
      const found = await request.reply;
      [sent.sends, sent.sentAt] = [request.sends, request.sentAt];
      return found;
    });
    return Object.assign(sent, { reply });
  }

  private async write(): Promise<void> {
    if (this.result === undefined) return;
    const { text, ttl } = this.result;
    try {
      await this.record.write(text, ttl);
      this.result = undefined;
    } catch (error) {
      // A release is retried for one lease. A duplicate may come much later than that.
      if (!this.isRetrying) {
        this.isRetrying = true;
        void this.client.transport.persist(now() + Math.min(ttl, RETRY_TIME), () => this.write());
      }
      throw error;
    }
  }
}
