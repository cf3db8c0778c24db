import { ignore, now } from '../core/clock.js';
import type { LeaseClient } from '../core/holds/lease.js';
import type { Lease, Lockable, Sent, SentAttempt } from '../core/holds/lockable.js';
import { currentScope } from '../core/holds/scope.js';
import { transactionsIn } from '../core/holds/transactions.js';
import type { Waiter } from '../core/waiting/waiter.js';
import { Work } from '../transactions/work.js';
import { ANY_CALLER, type RecordStore } from './store.js';

interface Result {
  readonly text: string;
  readonly ttl: number;
  /** A rollback may yet undo it. */
  readonly work: Work;
}

/** How long a record is retried through an outage. */
const RETRY_TIME = 3_600_000;

/** The work of one caller for one key, and its result until that is recorded in Redis. */
class Recording {
  /** Shared, like `result`, by all the calls that re-enter the lock. */
  isRunning = false;
  private stored: Result | undefined;
  private isRetrying = false;

  constructor(
    private readonly client: LeaseClient,
    private readonly record: RecordStore,
  ) {}

  /** What the work returned, unless it has been rolled back or its record is in Redis. */
  get result(): Result | undefined {
    return this.stored?.work.isUndone ? undefined : this.stored;
  }

  set result(result: Result | undefined) {
    this.stored = result;
  }

  /** The transactions that the work uses keep the lock until they end, so its release knows their outcome. */
  async run<Done extends { text: string }>(ttl: number, fn: () => Promise<Done>): Promise<Done> {
    const work = new Work();
    this.isRunning = true;
    try {
      const done = await work.run(fn);
      this.result = { text: done.text, ttl, work };
      work.awaitOutcome();
      this.recordAtCommit(work);
      return done;
    } finally {
      this.isRunning = false;
    }
  }

  /** An outer transaction keeps the lock long after an inner one has committed, and the process may not live that long. */
  private recordAtCommit({ transactions }: Work): void {
    if (transactionsIn(currentScope()).every((transaction) => transactions.includes(transaction))) return;
    const record = async (): Promise<unknown> => this.isCommitted && this.write();
    for (const transaction of transactions)
      transaction.atEnd(this.client, `once ${this.client.identity.next()}`, record);
    record().catch(ignore);
  }

  get isCommitted(): boolean {
    return this.result?.work.transactions.every(({ released }) => released) ?? false;
  }

  async write(): Promise<void> {
    if (this.result === undefined) return;
    const { result } = this;
    try {
      await this.record.write(result.text, result.ttl);
      if (this.result === result) this.result = undefined;
    } catch (error) {
      // A release is retried for one lease. A duplicate may come much later than that.
      if (!this.isRetrying) {
        this.isRetrying = true;
        void this.client.transport.persist(now() + Math.min(result.ttl, RETRY_TIME), () => this.write());
      }
      throw error;
    }
  }
}

/**
 * The one lock of a key, which several methods may re-enter, each with work and a record of its own. Its release
 * first writes those records. Whoever releases it, and however often that is retried, no duplicate gets the lock
 * before it can see them.
 */
export class KeyLock implements Lockable {
  readonly mode = 'exclusive';
  readonly name: string;
  readonly key: string;
  readonly queue: string;
  readonly channels: readonly string[];
  readonly tickets: Lockable['tickets'];
  private readonly byCaller = new Map<string, Recording>();

  constructor(
    private readonly client: LeaseClient,
    private readonly lock: Lockable,
  ) {
    this.name = lock.name;
    this.key = lock.key;
    this.queue = lock.queue;
    this.channels = lock.channels;
    this.tickets = lock.tickets;
  }

  recordingOf(caller: string, record: RecordStore): Recording {
    if (!this.byCaller.has(caller)) this.byCaller.set(caller, new Recording(this.client, record));
    return this.byCaller.get(caller)!;
  }

  /** The recordings of the callers that share a record with this one. */
  sharingWith(caller: string): Recording[] {
    return [...this.byCaller]
      .filter(([other]) => other === caller || [other, caller].includes(ANY_CALLER))
      .map(([, recording]) => recording);
  }

  take(lease: Lease, waiter: Waiter): SentAttempt {
    return this.lock.take(lease, waiter);
  }

  renew(lease: Lease, duration: number): Sent<number> {
    return this.lock.renew(lease, duration);
  }

  revoke(lease: Lease): Promise<unknown> {
    return this.lock.revoke(lease);
  }

  release(lease: Lease): Sent<number> {
    // A shutdown releases the lock even while a transaction is open, and that transaction may still fail.
    const committed = [...this.byCaller.values()].filter(({ isCommitted }) => isCommitted);
    if (committed.length === 0) return this.lock.release(lease);
    const sent = { sends: 0, sentAt: 0 };
    const reply = Promise.all(committed.map((recording) => recording.write())).then(async () => {
      const request = this.lock.release(lease);
      const found = await request.reply;
      [sent.sends, sent.sentAt] = [request.sends, request.sentAt];
      return found;
    });
    return Object.assign(sent, { reply });
  }
}
