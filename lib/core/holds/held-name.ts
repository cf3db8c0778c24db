import { ignore } from '../clock.js';
import { LockLostError } from '../errors.js';
import { Busy, type Call, type Grant } from '../waiting/call.js';
import { POLL_INTERVAL } from '../waiting/wait-queue.js';
import { Waiter } from '../waiting/waiter.js';
import type { ActiveLease } from './lease.js';
import { LeaseWaiter, type WaitingClient } from './lease-waiter.js';
import type { Lockable } from './lockable.js';

/** The `holder` of a refusal when one nested call waits for another. A bare hold has no callback running. */
export const BARE_SIBLING = 'bare sibling';
export const SIBLING = 'sibling';

/**
 * One name of one hold. A call that re-enters the name adds a child, so these form a tree on one lease. Each admits
 * one exclusive child at a time, or any number of shared ones, so parallel nested calls still exclude each other.
 * The lease is released when the whole tree is, and is downgraded to a read lock once only readers are left.
 */
export class HeldName {
  readonly exclusive: boolean;
  readonly depth: number;
  /** Its parent's leases and its own. Only a semaphore has several, when a nested call takes more permits. */
  leases: readonly ActiveLease[];
  /** The lease that it took itself. One that only re-enters has none. */
  ownLease: ActiveLease | undefined;
  /** How many scopes are open on it. */
  scopes = 0;
  fencingToken: number | undefined;
  /** It and its descendants that are not released yet, and how many of those are exclusive. */
  private users = 0;
  private writers = 0;
  /** What its lease becomes when only readers are left. */
  private shared: Lockable | undefined;
  private admitted: Set<HeldName> | undefined;
  private hasExclusiveChild = false;
  private id: string | undefined;

  /** It counts as a user at once, so the lease stays even if the parent is released before this one is admitted. */
  constructor(
    readonly client: WaitingClient,
    readonly lockable: Lockable,
    readonly parent?: HeldName,
  ) {
    this.exclusive = lockable.mode !== 'shared';
    this.depth = parent === undefined ? 0 : parent.depth + 1;
    this.leases = parent?.leases ?? [];
    if (parent?.fencingToken !== undefined) this.fencingToken = this.lease.fencingToken;
    void this.changeUsers(1);
  }

  /** The lease at the root of its tree. */
  get lease(): ActiveLease {
    return this.leases[0]!;
  }

  get permits(): number {
    return this.leases.reduce((sum, { permits }) => sum + permits, 0);
  }

  get lost(): LockLostError | undefined {
    for (const lease of this.leases) if (lease.lost) return lease.lost;
    return undefined;
  }

  /** The key of the wait queue for its children. Deadlock detection uses it as the id of what they wait for. */
  get childQueue(): string {
    return (this.id ??= `turn ${this.client.identity.next()}`);
  }

  /** Lets the child in, or says who is in the way. */
  admit(child: HeldName): Busy | undefined {
    const [sibling] = (this.admitted ??= new Set());
    // Nothing announces a lost lease to these waiters, so they poll.
    if (sibling && (this.hasExclusiveChild || child.exclusive))
      return new Busy(POLL_INTERVAL, sibling.scopes === 0 ? BARE_SIBLING : SIBLING);
    this.admitted.add(child);
    this.hasExclusiveChild = child.exclusive;
    return undefined;
  }

  dismiss(child: HeldName): void {
    if (this.admitted?.delete(child)) this.admitReaders();
  }

  add(lease: ActiveLease): void {
    this.ownLease = lease;
    this.leases = this.leases.length === 0 ? [lease] : [...this.leases, lease];
  }

  countScope(change: 1 | -1): void {
    this.scopes += change;
    for (const lease of this.leases) lease.scopes += change;
  }

  /** Call once. Returns a promise only if it releases or downgrades a lease in Redis. */
  release(): Promise<void> | undefined {
    return this.changeUsers(-1);
  }

  discard(): void {
    this.release()?.catch(ignore);
  }

  /** For deadlock detection: the ids of the things that it keeps others waiting for. */
  occupies(): string[] {
    if (this.lost) return [];
    if (this.parent !== undefined) return [this.parent.childQueue, ...this.parent.occupies()];
    return this.lockable.mode === 'pooled' ? [] : [this.lockable.key];
  }

  private admitReaders(): void {
    this.hasExclusiveChild = false;
    this.client.queues.find(this.childQueue)?.wake();
  }

  /** Counts a user in or out, here and in each held name that it re-enters. The last one out releases the lease. */
  private changeUsers(change: 1 | -1): Promise<void> | undefined {
    let outcome: Promise<void> | undefined;
    // oxlint-disable-next-line typescript/no-this-alias -- a loop, as re-entry may be deeper than the stack
    for (let heldName: HeldName | undefined = this; heldName !== undefined; heldName = heldName.parent) {
      const { parent, ownLease } = heldName;
      heldName.users += change;
      if (this.exclusive) heldName.writers += change;
      else heldName.shared = this.lockable;
      if (heldName.users === 0) {
        parent?.dismiss(heldName);
        if (ownLease && !LeaseWaiter.handOver(ownLease)) outcome = both(outcome, ownLease.release());
      } else if (this.exclusive && heldName.writers === 0) {
        // Only readers are left.
        parent?.admitReaders();
        if (ownLease) outcome = both(outcome, ownLease.downgrade(heldName.shared!));
      }
    }
    return outcome;
  }
}

/** A nested call that waits for its siblings to leave the hold that it re-enters. */
export class NestedWaiter extends Waiter<true> {
  readonly channels = [];

  constructor(
    call: Call,
    private readonly heldName: HeldName,
  ) {
    super(call, 1, call.inTransaction);
  }

  async attempt(): Promise<Grant<true> | Busy> {
    const { heldName } = this;
    if (heldName.lost) throw heldName.lost;
    if (this.busy) heldName.client.slowWaits.check(this, heldName.lockable, heldName.client);
    return heldName.parent!.admit(heldName) ?? { value: true, room: 1 };
  }

  override discard(): void {
    this.heldName.parent!.dismiss(this.heldName);
  }
}

/** Waits for both even if one fails. A `LockLostError` takes precedence over other errors. */
export function both(
  first: Promise<void> | undefined,
  second: Promise<void> | undefined,
): Promise<void> | undefined {
  if (first === undefined || second === undefined) return first ?? second;
  return Promise.allSettled([first, second]).then((outcomes) => {
    const errors = outcomes.flatMap((each) => (each.status === 'rejected' ? [each.reason as Error] : []));
    if (errors.length > 0) throw errors.find((error) => error instanceof LockLostError) ?? errors[0]!;
  });
}
