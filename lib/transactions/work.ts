import { ignore, now } from '../core/clock.js';
import { awaitInScope, closeScope, currentScope, type Owner } from '../core/holds/scope.js';
import { type Transaction, transactionsIn } from '../core/holds/transactions.js';

import type { ActiveTransaction, Mark } from './active-transaction.js';

/** Tracks which transactions a function uses, to tell later whether its effects were committed or rolled back. */
export class Work implements Owner {
  readonly kind = 'internal';
  readonly heldNames = [];
  readonly loss = undefined;
  readonly released = false;
  /** The transactions that it runs in, innermost first, up to the first followed one. Those beyond commit separately. */
  private readonly around: Transaction[];
  /** Where it began in each transaction that it runs in or has used. */
  private readonly marks = new Map<Transaction, Mark>();
  private readonly used = new Set<Transaction>();
  private readonly writtenIn = new Set<Transaction>();
  private readonly startedAt = now();
  private deciding: Mark[] = [];

  constructor() {
    const transactions = transactionsIn(currentScope());
    const first = transactions.findIndex(({ isFollowed }) => isFollowed);
    this.around = first === -1 ? transactions : transactions.slice(0, first + 1);
    for (const transaction of transactions)
      this.marks.set(transaction, (transaction as ActiveTransaction).mark());
  }

  /** The transactions whose outcome decides its own. Known once it has returned. */
  get transactions(): Transaction[] {
    return this.deciding.map(({ transaction }) => transaction);
  }

  /** The transactions that it runs in or has used, except those that it both began and ended. */
  get callers(): Transaction[] {
    return [...this.marks.keys()].filter(
      (transaction) => !transaction.released || (transaction as ActiveTransaction).startedAt < this.startedAt,
    );
  }

  get isUndone(): boolean {
    return this.deciding.some(({ isUndone }) => isUndone);
  }

  async run<T>(fn: () => T): Promise<Awaited<T>> {
    const scope = { owner: this, outer: currentScope(), open: true };
    try {
      return await awaitInScope(scope, fn);
    } finally {
      closeScope(scope);
      this.deciding = this.decide().map((transaction) => this.marks.get(transaction)!);
    }
  }

  /** Makes its transactions verify that they really commit, which may cost each a statement. */
  awaitOutcome(): void {
    for (const mark of this.deciding) mark.isAwaited = true;
  }

  onStatement(transaction: Transaction, writes: boolean): void {
    if (transaction.byHand && !this.marks.has(transaction))
      this.marks.set(transaction, (transaction as ActiveTransaction).mark());
    this.used.add(transaction);
    if (writes) this.writtenIn.add(transaction);
  }

  heldNameFor(): undefined {
    return undefined;
  }

  onLost(): () => void {
    return ignore;
  }

  private decide(): Transaction[] {
    const { callers } = this;
    const written = callers.filter((transaction) => this.writtenIn.has(transaction));
    if (written.length > 0) return written;
    // It used only transactions of its own, as under REQUIRES_NEW. Reads count as use, since a SELECT can write.
    if (this.writtenIn.size > 0 && !callers.some((transaction) => this.used.has(transaction)))
      return this.around.filter(({ isFollowed }) => !isFollowed);
    // No write was seen. It may be waiting in an ORM's memory, or be in a database that is not followed.
    return callers.filter((transaction) => transaction.byHand || this.around.includes(transaction));
  }
}
