// All that the core knows of transactions. A transaction keeps the exclusive locks taken inside it until it ends,
// and its callers go first in a wait queue. lib/transactions implements the interface.
import { setImmediate } from 'node:timers';
import { now } from '../clock.js';
import { sharedByBuilds } from '../shared-by-builds.js';
import { Busy, type Call } from '../waiting/call.js';
import type { Waiter } from '../waiting/waiter.js';
import { HeldName } from './held-name.js';
import type { LeaseClient } from './lease.js';
import type { Lockable } from './lockable.js';
import { type Owner, ownersIn, type Scope, type ScopedCall, storage, type StoredScope } from './scope.js';

/** If a method returns later than this after a commit, the commit was not its last work. */
const RETURN_TIME = 250;
/** A transaction that has sent nothing for this long may be blocked in a lock call. */
const IDLE_TIME = 2000;

/** Makes a call give back what it has and start again, for instance to re-enter a lock that its transaction now keeps. */
export const START_OVER = new Busy(0);

/** The owner of a scope, with what it learns of the transactions that are used in that scope. */
export interface TransactionUser extends Owner {
  /** When one committed. Set only until the event loop turns: see `hasJustCommitted`. */
  committedAt?: number;
  onStatement?(transaction: Transaction, writes: boolean): void;
}

/** A database transaction that the library follows, or one that the application declares with `unitOfWork`. */
export interface Transaction extends TransactionUser {
  /** False for a declared one, which may really be a savepoint or span several database transactions. */
  readonly isFollowed: boolean;
  /** The database client of a followed one. */
  readonly database?: object;
  /** A hand-driven transaction is begun and ended by separate calls, so it has no callback to be its scope. */
  readonly byHand: boolean;
  /** When it last sent a statement, if that is known. */
  readonly lastUsedAt: number;
  readonly waiters: TransactionWaiters;
  /** Takes the held name over, and releases it when the transaction ends. */
  keep(heldName: HeldName): void;
  /** Runs `finish` at the end, before the locks are released. It replaces an earlier one with the same id. */
  atEnd(client: LeaseClient, id: string, finish: (succeeded: boolean) => unknown): void;
  endsWith(client: LeaseClient, id: string): boolean;
  /** Rejects if it reads from a snapshot that is older than another holder of one of these locks. */
  checkSnapshot?(heldNames: readonly HeldName[]): Promise<void>;
  /** Keeps the locks of a method that used this hand-driven transaction. Rejects if the method read a stale snapshot. */
  takeOver?(hold: Owner): Promise<void>;
}

/**
 * The hand-driven transactions that kept the locks of this call chain's earlier calls. The chain is probably inside
 * them. That is too uncertain for re-entry, but enough to tell a deadlock from a long wait.
 */
interface LikelyTransactions {
  readonly earlier: readonly (readonly Transaction[])[];
  /** Filled in when the latest call ends. */
  readonly latest: Transaction[];
}

type Tracked<T> = T & { likely?: LikelyTransactions };

/** The hand-driven transactions that are open in this process. */
export const openByHand: Set<Transaction> = sharedByBuilds('open-by-hand', () => new Set());

/** Waiters that are inside transactions, by the key that they wait for. */
export class TransactionWaiters {
  private readonly byKey = new Map<string, Set<Waiter>>();

  /** Returns a function that removes the waiter. */
  add(key: string, waiter: Waiter): () => void {
    const waiters = this.byKey.get(key) ?? new Set();
    this.byKey.set(key, waiters.add(waiter));
    return () => waiters.delete(waiter) && waiters.size === 0 && this.byKey.delete(key);
  }

  /** Oldest first. */
  of(key: string): ReadonlySet<Waiter> | undefined {
    return this.byKey.get(key);
  }

  /**
   * Whether the call must skip an attempt in favour of one of these. Readers and writers have separate wait queues,
   * so priority within one is not enough. A call's last attempt is never skipped.
   */
  goBefore(call: Call, { key, fair, mode }: Lockable): boolean {
    return this.byKey.has(key) && !call.inTransaction && !fair && mode !== 'pooled' && now() < call.deadline;
  }
}

/** Innermost first. */
export function transactionsIn(scope: Scope | undefined): Transaction[] {
  return ownersIn(scope).filter((owner): owner is Transaction => owner.kind === 'transaction');
}

/** The scope that the running call chain entered last, even if it has ended or is yet to open. */
export function enteredScope(): Scope | undefined {
  const store: Tracked<Scope> | undefined = storage.getStore();
  return store?.likely === undefined ? store : store.outer;
}

/** Notes on a new call which transactions it is in, or may be in. */
export function findTransactions(call: Tracked<ScopedCall>): void {
  call.inTransaction = call.scope !== undefined && transactionsIn(call.scope).length > 0;
  if (openByHand.size > 0 && !call.inTransaction) call.likely = trackLikelyTransactions();
}

/** `enterWith` changes the caller's own context, so the caller's later calls find the result. */
export function trackLikelyTransactions(): LikelyTransactions {
  const store: Tracked<StoredScope> | undefined = storage.getStore();
  const earlier = new Set(store?.likely?.earlier.flat().filter(({ released }) => !released));
  const likely = { earlier: [[...earlier], store?.likely?.latest ?? []], latest: [] };
  const scope: Tracked<Partial<StoredScope>> = {
    open: false,
    outer: enteredScope(),
    gone: store?.gone,
    likely,
  };
  storage.enterWith(scope as StoredScope);
  return likely;
}

export function hasLikelyTransactions(call: Tracked<ScopedCall>): boolean {
  return call.likely !== undefined;
}

/** For deadlock detection: what is kept by the hand-driven transactions that the call seems to be blocking. */
export function keptByLikelyTransactions(call: Tracked<ScopedCall>, client: LeaseClient): HeldName[] {
  return (call.likely?.earlier.flat() ?? [])
    .filter(({ released, lastUsedAt }) => !released && now() - lastUsedAt >= IDLE_TIME)
    .flatMap(({ heldNames }) => heldNames.filter((heldName) => heldName.client === client));
}

/** Lists a waiter with its transactions and with its client, until `outcome` settles. */
export function waitInTransactions<T>(
  outcome: Promise<T>,
  waiter: Waiter,
  key: string,
  ofClient: TransactionWaiters,
): Promise<T> {
  const call = waiter.call as ScopedCall;
  const lists = transactionsIn(call.scope).map(({ waiters }) => waiters);
  // The library's own calls wait only briefly inside a transaction, so they get no priority.
  if (!call.internal) lists.push(ofClient);
  return lists.reduce((listed, list) => listed.finally(list.add(key, waiter)), outcome);
}

/** Only the innermost transaction of each database is checked. Those around it run none of the method's statements. */
export function checkSnapshots({ scope }: ScopedCall, heldNames: readonly HeldName[]): Promise<unknown> {
  const outermostFirst = transactionsIn(scope).reverse();
  const innermost = new Map(outermostFirst.map((transaction) => [transaction.database, transaction]));
  return Promise.all([...innermost.values()].map(async (each) => each.checkSnapshot?.(heldNames)));
}

/**
 * Has the transactions around the call keep its exclusive locks, and replaces each in `heldNames` with a re-entry.
 * Returns the outermost transaction that keeps any.
 */
export function keepInSurrounding(
  { scope, internal }: ScopedCall,
  heldNames: HeldName[],
): Transaction | undefined {
  let keptBy: Transaction | undefined;
  for (const transaction of transactionsIn(scope).reverse()) {
    for (const [index, heldName] of heldNames.entries()) {
      const { client, lockable } = heldName;
      if ((lockable.mode !== 'exclusive' && !internal) || transaction.heldNameFor(client, lockable.key))
        continue;
      keptBy ??= transaction;
      keep(transaction, heldName);
      heldName.admit((heldNames[index] = new HeldName(client, lockable, heldName)));
    }
  }
  return keptBy;
}

/** Has the hand-driven transactions that a method used keep its locks, since what it wrote is not committed yet. */
export function keepInUsed(call: Tracked<ScopedCall>, hold: Owner, used: Set<Transaction>): Promise<unknown> {
  const open = [...used].filter(({ released }) => !released && !hold.released);
  call.likely?.latest.push(...open);
  return Promise.all(open.map(async (transaction) => transaction.takeOver?.(hold)));
}

export function keep(transaction: Transaction, heldName: HeldName): void {
  transaction.keep(heldName);
  // Its other calls that wait for this name would now be waiting for their own transaction.
  for (const waiter of transaction.waiters.of(heldName.lockable.key) ?? [])
    waiter.queue.refuse(waiter, START_OVER);
}

/** Tells the owners of the scope that a transaction has committed, unless one around it has yet to. */
export function markCommitted(scope: Scope | undefined): void {
  const owners: TransactionUser[] = ownersIn(scope);
  if (owners.length === 0 || transactionsIn(scope).some(({ isFollowed }) => isFollowed)) return;
  const time = now();
  for (const owner of owners) owner.committedAt = time;
  setImmediate(() => {
    for (const owner of owners) if (owner.committedAt === time) owner.committedAt = undefined;
  });
}

/**
 * Whether the last work of a method that has just returned was a commit. If so, its locks were checked before that
 * commit, and an error now would look like a rollback. Any I/O awaited since the commit counts as more work.
 */
export function hasJustCommitted({ committedAt }: TransactionUser): boolean {
  return committedAt !== undefined && now() - committedAt < RETURN_TIME;
}
