import type { LeaseClient } from '../core/holds/lease.js';
import type { Lease, Lockable, Sent, Taken } from '../core/holds/lockable.js';
import type { Waiter } from '../core/waiting/waiter.js';
import { RecordingLock } from './recording-lock.js';
import { ANY_CALLER, type RecordStore } from './store.js';

/**
 * The one lock of a key, which several methods may re-enter, each with work and a record of its own. Each wraps
 * the lock in one more `RecordingLock`, so a release writes every record first.
 */
export class KeyLock implements Lockable {
  readonly mode = 'exclusive';
  readonly name: string;
  readonly key: string;
  readonly queue: string;
  readonly channels: readonly string[];
  readonly tickets: Lockable['tickets'];
  private readonly byCaller = new Map<string, RecordingLock>();

  constructor(
    private readonly client: LeaseClient,
    private lock: Lockable,
  ) {
    ({
      name: this.name,
      key: this.key,
      queue: this.queue,
      channels: this.channels,
      tickets: this.tickets,
    } = lock);
  }

  of(caller: string, record: RecordStore): RecordingLock {
    let recording = this.byCaller.get(caller);
    if (recording === undefined)
      this.byCaller.set(caller, (this.lock = recording = new RecordingLock(this.client, this.lock, record)));
    return recording;
  }

  /** The recording locks of the callers that share a record with this one. */
  sharingWith(caller: string): RecordingLock[] {
    return [...this.byCaller]
      .filter(([other]) => other === caller || [other, caller].includes(ANY_CALLER))
      .map(([, lock]) => lock);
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
    return this.lock.release(lease);
  }
}
