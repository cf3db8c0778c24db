import { withCallbackScope } from '../../transactions/begin.js';
import type { FollowedTransaction } from '../../transactions/followed-transaction.js';
import { type Callback, isThenable } from './wrap.js';

/**
 * Follows a transaction of a library that commits when its callback resolves, and offers no hook for that.
 * A driver that is synchronous stays so, and the locks around its transaction are then not checked.
 *
 * @param start Calls the library, with the callback that it is given.
 * @param begin Called when the transaction is open, with what the library passes to the callback.
 */
export function followCallback<Handle>(
  start: (callback: Callback) => unknown,
  work: Callback,
  begin: (handle: Handle) => FollowedTransaction,
): unknown {
  let transaction: FollowedTransaction | undefined;
  const callback: Callback = (...args) => {
    const begun = (transaction = begin(args[0] as Handle));
    const result = begun.run(() => work(...args));
    if (!isThenable(result)) return result;
    // A query builder runs when it is awaited, which must be inside the transaction too.
    return begun.run(async () => {
      const value = await result;
      await begun.beforeCommit();
      return value;
    });
  };
  let result: unknown;
  try {
    result = withCallbackScope(() => start(callback));
  } catch (error) {
    void transaction?.end(false);
    throw error;
  }
  if (!isThenable(result)) {
    void transaction?.end(true);
    return result;
  }
  return result.then(
    async (value) => {
      await transaction?.end(true);
      return value;
    },
    async (error: unknown) => {
      await transaction?.end(false);
      throw error;
    },
  );
}

/** Follows a nested transaction, which the library sets as a savepoint and rolls back if it fails. */
export function followSavepoint(transaction: FollowedTransaction, start: () => unknown): unknown {
  const rollBack = transaction.savepoint();
  const fail = (error: unknown): never => {
    rollBack();
    throw error;
  };
  try {
    const result = start();
    return isThenable(result) ? result.then(undefined, fail) : result;
  } catch (error) {
    return fail(error);
  }
}
