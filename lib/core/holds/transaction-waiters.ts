import { Busy } from '../waiting/answers.js';
import type { Waiter } from '../waiting/waiter.js';

/** Sends a waiter back to the start of its call, where it finds something to re-enter. */
export const START_OVER = new Busy(0);

/** Waiters inside transactions, by the key that they want. */
export class TransactionWaiters {
  private readonly byKey = new Map<string, Set<Waiter>>();

  /** Returns a function to take it out. */
  add(key: string, waiter: Waiter): () => void {
    const waiters = this.byKey.get(key) ?? new Set();
    this.byKey.set(key, waiters.add(waiter));
    return () => waiters.delete(waiter) && waiters.size === 0 && this.byKey.delete(key);
  }

  /** Oldest first. */
  of(key: string): ReadonlySet<Waiter> | undefined {
    return this.byKey.get(key);
  }
}
