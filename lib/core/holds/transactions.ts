// What an acquisition does about the transactions around it.
import { setImmediate } from 'node:timers';
import { now } from '../clock.js';
import { HeldName } from './held-name.js';
import type { LeaseClient } from './lease.js';
import {
  type Owner,
  ownersIn,
  type Scope,
  type ScopedCall,
  type Transaction,
  transactionsIn,
} from './scope.js';
import { START_OVER } from './transaction-waiters.js';

/** Longer than this between a commit and a return means that the method went on working. */
const RETURN_TIME = 250;
/** A transaction that has sent nothing for this long may be blocked in a lock call. */
const IDLE_TIME = 2000;

/**
 * Gives the transactions around the call the held names that they keep, and replaces each with a re-entry of it.
 * Returns the outermost transaction that keeps any.
 */
export function leaveWithTransactions(
  { scope, silent }: ScopedCall,
  heldNames: HeldName[],
): Transaction | undefined {
  let keptBy: Transaction | undefined;
  for (const transaction of transactionsIn(scope).reverse()) {
    for (const [index, heldName] of heldNames.entries()) {
      const { client, lockable } = heldName;
      if ((lockable.mode !== 'exclusive' && !silent) || transaction.heldNameFor(client, lockable.key))
        continue;
      keptBy ??= transaction;
      keep(transaction, heldName);
      heldName.admit((heldNames[index] = new HeldName(client, lockable, heldName)));
    }
  }
  return keptBy;
}

export function keep(transaction: Transaction, heldName: HeldName): void {
  transaction.keep(heldName);
  // Siblings who wait for the name would now be waiting for their own transaction.
  for (const waiter of transaction.waiters.of(heldName.lockable.key) ?? [])
    waiter.queue.refuse(waiter, START_OVER);
}

/** What is kept by hand-driven transactions that the call seems to be blocking. */
export function keptByLikelyTransactions(
  { likelyTransactions }: ScopedCall,
  client: LeaseClient,
): HeldName[] {
  return (likelyTransactions?.earlier.flat() ?? [])
    .filter(({ released, lastUsedAt }) => !released && now() - lastUsedAt >= IDLE_TIME)
    .flatMap(({ heldNames }) => heldNames.filter((heldName) => heldName.client === client));
}

/** Tells the owners of the scope that a transaction has committed, unless one around it has yet to. */
export function markCommitted(scope: Scope | undefined): void {
  const owners = ownersIn(scope);
  if (owners.length === 0 || transactionsIn(scope).some(({ isFollowed }) => isFollowed)) return;
  const time = now();
  for (const owner of owners) owner.committedAt = time;
  setImmediate(() => {
    for (const owner of owners) if (owner.committedAt === time) owner.committedAt = undefined;
  });
}

/**
 * Asked when a method returns: whether its last work was a commit. Then its locks were checked before all that it
 * did, and a failure now would look like a rollback. A method that has awaited any I/O since has done more.
 */
export function hasJustCommitted({ committedAt }: Owner): boolean {
  return committedAt !== undefined && now() - committedAt < RETURN_TIME;
}
