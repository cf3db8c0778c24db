import { ignore, now, settleWithin } from '../core/clock.js';
import { LockLostError, messageOf } from '../core/errors.js';
import type { HeldName } from '../core/holds/held-name.js';
import type { LeaseClient } from '../core/holds/lease.js';
import { LossSignal } from '../core/holds/loss-signal.js';
import { type Owner, ownersIn, type Scope } from '../core/holds/scope.js';
import { type Transaction, TransactionWaiters } from '../core/holds/transactions.js';

/** How long a commit waits for Redis to confirm its locks. After that, their leases' clocks decide. */
const CONFIRM_TIME = 1000;

/** A point in a transaction. It is undone by a full rollback, or by one to an earlier savepoint. */
export interface Mark {
  readonly transaction: ActiveTransaction;
  isUndone: boolean;
  /** A result will be recorded unless this is undone, so the transaction must verify that it really commits. */
  isAwaited?: boolean;
}

function idOf(client: LeaseClient, key: string): string {
  return `${client.identity.client} ${key}`;
}

/**
 * Keeps each lock taken inside a transaction until it ends, and later calls in it re-enter. A nested transaction
 * re-enters its parent's lock: the lock stays until the outermost ends, while two inner transactions that run
 * side by side still exclude each other until they commit. `unitOfWork` uses this class as it is.
 */
export class ActiveTransaction implements Transaction {
  readonly kind = 'transaction';
  readonly isFollowed: boolean = false;
  readonly startedAt = now();
  byHand = false;
  released = false;
  isConfirmed = false;
  committedAt: number | undefined;
  lastUsedAt = 0;
  loss: LockLostError | undefined;
  readonly waiters = new TransactionWaiters();
  protected readonly marks: Mark[] = [];
  private readonly lossSignal = new LossSignal(this);
  private readonly kept = new Map<string, HeldName>();
  private readonly finishers = new Map<string, (succeeded: boolean) => unknown>();
  private readonly listeners = new Set<() => void>();
  private readonly stops: (() => void)[] = [];
  private ending: Promise<void> | undefined;

  constructor(protected readonly outer: Scope | undefined) {
    if (outer !== undefined) this.lossSignal.watch(outer);
  }

  get heldNames(): HeldName[] {
    return [...this.kept.values()];
  }

  get signal(): AbortSignal {
    this.readClocks();
    return this.lossSignal.signal;
  }

  heldNameFor(client: LeaseClient, key: string): HeldName | undefined {
    return this.kept.get(idOf(client, key));
  }

  keep(heldName: HeldName): void {
    this.kept.set(idOf(heldName.client, heldName.lockable.key), heldName);
    heldName.countScope(1);
    this.stops.push(heldName.lease.onLost(() => this.lose(heldName.lost)));
  }

  atEnd(client: LeaseClient, id: string, finish: (succeeded: boolean) => unknown): void {
    const fail = (error: unknown): void =>
      client.log.warn('unit', `A unit of work is over, but a last step failed. ${messageOf(error)}`);
    this.finishers.set(idOf(client, id), (succeeded) => (async () => finish(succeeded))().catch(fail));
  }

  endsWith(client: LeaseClient, id: string): boolean {
    return this.finishers.has(idOf(client, id));
  }

  mark(): Mark {
    const mark = { transaction: this, isUndone: false };
    this.marks.push(mark);
    return mark;
  }

  onLost(listener: () => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  /** Rejects if a lock has been lost. Redis is not asked about an outer transaction's locks, which that one confirms. */
  async confirm(): Promise<void> {
    const heldNames = [this, ...this.holdsAround].flatMap((owner) => owner.heldNames);
    const leases = new Set(heldNames.flatMap((heldName) => heldName.leases));
    await settleWithin(CONFIRM_TIME, Promise.all([...leases].map((lease) => lease.check().catch(ignore))));
    this.readClocks();
    for (const { loss } of [this, ...this.holdsAround, ...ownersIn(this.outer)]) if (loss) throw loss;
    this.isConfirmed = true;
  }

  /**
   * Only the first call counts. Never rejects: the transaction is over, and a failure here must not be taken
   * for its outcome.
   */
  end(succeeded: boolean): Promise<void> {
    return (this.ending ??= this.finish(succeeded));
  }

  protected get holdsAround(): Owner[] {
    return ownersIn(this.outer).filter(({ kind }) => kind !== 'transaction');
  }

  protected undoFrom(position: number): void {
    for (const mark of this.marks.slice(position)) mark.isUndone = true;
  }

  protected async finish(succeeded: boolean): Promise<void> {
    this.released = true;
    if (!succeeded) this.undoFrom(0);
    this.lossSignal.stop();
    for (const stop of this.stops.splice(0)) stop();
    if (this.finishers.size > 0)
      await Promise.all([...this.finishers.values()].map((finish) => finish(succeeded)));
    if (this.kept.size > 0) await Promise.all(this.heldNames.map((heldName) => release(heldName, succeeded)));
    this.finishers.clear();
    this.kept.clear();
  }

  /** Checks each lease against the clock, since a blocked event loop delays the expiry timers. */
  private readClocks(): void {
    for (const heldName of this.kept.values()) this.lose(heldName.lost);
  }

  private lose(loss: LockLostError | undefined): void {
    if (loss === undefined || this.loss !== undefined) return;
    this.loss = loss;
    for (const listener of this.listeners) listener();
  }
}

async function release(heldName: HeldName, succeeded: boolean): Promise<void> {
  heldName.countScope(-1);
  try {
    await heldName.release();
  } catch (error) {
    if (error instanceof LockLostError && !succeeded) return;
    heldName.client.log.warn(
      'unit',
      `A unit of work is over, but its lock did not end cleanly. ${messageOf(error)}`,
    );
  }
}
