import { ignore } from '../clock.js';
import type { Busy, Call } from '../waiting/call.js';
import { ActiveLease, type LeaseTerms } from './lease.js';
import { LeaseWaiter, type WaitingClient } from './lease-waiter.js';
import { isGrant, type Lockable, type SentAttempt } from './lockable.js';

/**
 * The attempt of a call that has nobody ahead of it in this client. Most are granted, and so need no wait queue.
 * On any other answer, or as soon as anything looks for that wait queue, the call becomes its first waiter.
 */
export class FirstAttempt {
  readonly outcome: Promise<ActiveLease | Busy>;
  private resolve: (outcome: ActiveLease | Promise<ActiveLease | Busy>) => void = ignore;
  private readonly queueId: string;
  private readonly lease: ActiveLease;
  private readonly request: SentAttempt;
  private isQueued = false;

  constructor(
    private readonly client: WaitingClient,
    private readonly call: Call,
    private readonly terms: LeaseTerms,
  ) {
    const { lockable } = terms;
    client.queues.admit(call);
    this.outcome = new Promise((resolve) => (this.resolve = resolve));
    this.lease = new ActiveLease(client, terms);
    this.queueId = client.identity.next();
    this.request = lockable.takeFirst!(this.lease, call, this.queueId);
    // Later calls for the name must queue behind this one.
    client.queues.reserve(lockable.queue, this);
    this.request.reply.then(
      (reply) => {
        if (this.isQueued) return;
        const isHeld = isGrant(reply) && this.lease.start(this.request);
        if (!isHeld) return this.enqueue();
        client.queues.unreserve(lockable.queue);
        this.resolve(this.lease);
      },
      () => this.enqueue(),
    );
  }

  /** Whether the call may skip the wait queue: nobody is ahead of it, and only its answer or a shutdown can end it. */
  static suits({ queues, transactionWaiters }: WaitingClient, call: Call, lockable: Lockable): boolean {
    if (!lockable.takeFirst || lockable.fair || call.signal || call.waitTime === 0) return false;
    return transactionWaiters.of(lockable.key) === undefined && queues.find(lockable.queue) === undefined;
  }

  enqueue(): void {
    if (this.isQueued) return;
    this.isQueued = true;
    const { client, call, terms, lease, request } = this;
    const waiter = new LeaseWaiter(client, call, terms, { lease, request });
    client.queues.unreserve(terms.lockable.queue);
    client.queues.open(terms.lockable.queue, this.queueId).enter(waiter);
    this.resolve(waiter.outcome);
  }
}
