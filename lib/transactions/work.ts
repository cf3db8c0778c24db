import { ignore, now } from '../core/clock.js';
import {
  closeScope,
  currentScope,
  type Owner,
  awaitInScope,
  type Unit,
  unitsIn,
} from '../core/holds/scope.js';

import type { ActiveUnit, Mark } from './unit.js';

/** A function whose effects stand or fall with the transactions that it used. */
export class Work implements Owner {
  readonly kind = 'internal';
  readonly claims = [];
  readonly loss = undefined;
  readonly released = false;
  /** The units that it runs in, innermost first, as far as the first real transaction. Any beyond that commit apart. */
  private readonly around: Unit[];
  /** Where it began in each unit that it runs in or has used. */
  private readonly marks = new Map<Unit, Mark>();
  private readonly used = new Set<Unit>();
  private readonly writtenIn = new Set<Unit>();
  private readonly startedAt = now();
  private deciding: Mark[] = [];

  constructor() {
    const units = unitsIn(currentScope());
    const first = units.findIndex(({ isTransaction }) => isTransaction);
    this.around = first === -1 ? units : units.slice(0, first + 1);
    for (const unit of units) this.marks.set(unit, (unit as ActiveUnit).mark());
  }

  /** The units whose outcome decides its own. Known once it has returned. */
  get units(): Unit[] {
    return this.deciding.map(({ unit }) => unit);
  }

  /** The units that it runs in or has used, except those that it both began and ended. */
  get callers(): Unit[] {
    return [...this.marks.keys()].filter(
      (unit) => !unit.released || (unit as ActiveUnit).startedAt < this.startedAt,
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
      this.deciding = this.decide().map((unit) => this.marks.get(unit)!);
    }
  }

  /** Has its transactions make sure of their outcome, which may cost each a statement. */
  awaitOutcome(): void {
    for (const mark of this.deciding) mark.isAwaited = true;
  }

  onStatement(transaction: Unit, writes: boolean): void {
    if (transaction.byHand && !this.marks.has(transaction))
      this.marks.set(transaction, (transaction as ActiveUnit).mark());
    this.used.add(transaction);
    if (writes) this.writtenIn.add(transaction);
  }

  claimOn(): undefined {
    return undefined;
  }

  onLost(): () => void {
    return ignore;
  }

  private decide(): Unit[] {
    const { callers } = this;
    const written = callers.filter((unit) => this.writtenIn.has(unit));
    if (written.length > 0) return written;
    // All that it did went into transactions of its own, as under REQUIRES_NEW. A read could have been a write in disguise.
    if (this.writtenIn.size > 0 && !callers.some((unit) => this.used.has(unit)))
      return this.around.filter(({ isTransaction }) => !isTransaction);
    // No write was seen. It may be waiting in an ORM's memory, or be in a database that is not followed.
    return callers.filter((unit) => unit.byHand || this.around.includes(unit));
  }
}
