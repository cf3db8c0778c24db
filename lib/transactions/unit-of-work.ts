import { checkFunction } from '../core/arguments.js';
import { lossBehind } from '../core/holds/loss-signal.js';
import { awaitInScope, closeScope, currentScope, runInScope } from '../core/holds/scope.js';
import { hasJustCommitted, markCommitted, transactionsIn } from '../core/holds/transactions.js';
import { ActiveTransaction } from './active-transaction.js';

export interface UnitOfWorkContext {
  /** Aborts with `LockLostError` when a lock that the unit keeps, or a hold around it, is lost. */
  readonly signal: AbortSignal;
  /** Await it last in the transaction. It rejects with `LockLostError` unless all those locks are still held. */
  readonly confirm: () => Promise<void>;
}

/**
 * Runs `fn`, which opens and ends a transaction that the library does not follow by itself. Exclusive locks taken
 * inside are kept, and cache entries written inside are hidden, until it has settled. Once `fn` has resolved, so does this.
 */
export async function unitOfWork<T>(fn: (unit: UnitOfWorkContext) => T): Promise<Awaited<T>> {
  checkFunction(fn, 'The argument of unitOfWork()');
  const outer = currentScope();
  const unit = new ActiveTransaction(outer);
  const scope = { owner: unit, outer, open: true };
  const context: UnitOfWorkContext = {
    get signal() {
      return unit.signal;
    },
    confirm: () => unit.confirm(),
  };
  let succeeded = false;
  try {
    const result = await awaitInScope(scope, () => fn(context));
    succeeded = true;
    return result;
  } catch (error) {
    throw lossBehind(error) ?? error;
  } finally {
    closeScope(scope);
    // Inside another unit, this one may be a savepoint, which commits nothing.
    const hasCommitted = hasJustCommitted(unit) || (unit.isConfirmed && transactionsIn(outer).length === 0);
    await unit.end(succeeded);
    if (succeeded && hasCommitted) markCommitted(outer);
  }
}

/** Runs `fn` outside every hold and unit of work, so that it waits for locks as any other caller does. */
export function detached<T>(fn: () => T): T {
  checkFunction(fn, 'The argument of detached()');
  return runInScope(undefined, fn);
}
