// How a lock call finds its transaction: through the scope of the transaction's callback, or through its handle.
import { currentScope, runInScope, type Scope } from '../core/holds/scope.js';
import { enteredScope, openByHand, trackLikelyTransactions } from '../core/holds/transactions.js';
import { sharedByBuilds } from '../core/shared-by-builds.js';
import type { Database } from './database.js';
import { FollowedTransaction } from './followed-transaction.js';

/** A scope that opens when a transaction begins in it. */
interface Opening extends Omit<Scope, 'owner'> {
  owner: FollowedTransaction | undefined;
  /** Whether the transaction will be hand-driven, in which case the scope only ties two reports of it together. */
  readonly expects: 'callback' | 'by hand';
}

/** Where libraries and their options objects keep a handle. */
const HANDLE_PROPERTIES = [
  'transaction',
  'transactionContext',
  'session',
  'manager',
  'queryRunner',
  'connection',
  'client',
  'trx',
  'tx',
];

/** The transaction of each object that stands for one: a manager, a session, a connection. */
export const handles: WeakMap<object, FollowedTransaction> = sharedByBuilds('handles', () => new WeakMap());

/** Runs a library's method that begins a transaction and calls back in it. `fn` becomes that transaction's scope. */
export function withCallbackScope<T>(fn: () => T): T {
  return expect('callback', fn);
}

/** Runs a library's method that begins a hand-driven transaction, and then calls `begun`. */
export function byHand<T>(fn: () => T): T {
  return expect('by hand', fn);
}

function expect<T>(expects: Opening['expects'], fn: () => T): T {
  const opening: Opening = { owner: undefined, outer: currentScope(), open: false, expects };
  return runInScope(opening as Scope, fn);
}

function entered(): Opening | undefined {
  const scope = enteredScope() as Opening | undefined;
  return scope?.expects ? scope : undefined;
}

/**
 * Reports a transaction that begins. It is hand-driven unless it is the first inside `withCallbackScope`.
 *
 * @param mayBeByHand False if the caller will run the callback with `FollowedTransaction.run`.
 */
export function begin(database: Database, isolation?: string, mayBeByHand = true): FollowedTransaction {
  const transaction = new FollowedTransaction(database, isolation);
  const opening = entered();
  const isExpected = opening !== undefined && opening.owner === undefined;
  if (isExpected) opening.owner = transaction;
  if (isExpected && opening.expects === 'callback') {
    opening.open = true;
  } else if (mayBeByHand) {
    transaction.byHand = true;
    openByHand.add(transaction);
  }
  return transaction;
}

/** Like `begin`, but reuses the transaction if the library's pool is followed too and has already reported it. */
export function begun(database: Database, isolation?: string): FollowedTransaction {
  return entered()?.owner ?? begin(database, isolation);
}

/** The open transaction that this object stands for. */
export function transactionOf(handle: unknown): FollowedTransaction | undefined {
  const transaction = handles.get(handle as object);
  return transaction?.released === false ? transaction : undefined;
}

/** Runs `fn` inside each hand-driven transaction whose handle is among the arguments, or is a property of one. */
export function inTransactionsOf<T>(args: readonly unknown[], fn: () => T): T {
  if (openByHand.size === 0) return fn();
  for (const arg of args) {
    if (Object(arg) !== arg) continue;
    // Getters are the application's code, and are not run.
    const inner = HANDLE_PROPERTIES.map((name): unknown => Object.getOwnPropertyDescriptor(arg, name)?.value);
    const transaction = [arg, ...inner].map(transactionOf).find((each) => each?.byHand);
    if (transaction === undefined) continue;
    // For the caller's later calls that are not given the handle.
    trackLikelyTransactions().latest.push(transaction);
    const next = fn;
    fn = () => transaction.run(next);
  }
  return fn();
}
