import { checkObject } from '../../core/arguments.js';
import { InvalidArgumentError } from '../../core/errors.js';
import { unitOfWork } from '../../transactions/unit-of-work.js';

/** What is needed of a `TransactionalAdapter` of @nestjs-cls/transactional. */
export interface ClsTransactionalAdapter {
  optionsFactory: (...args: never[]) => { wrapWithTransaction: (...args: never[]) => Promise<unknown> };
}

type Work = (...args: unknown[]) => unknown;
type Wrap = (this: unknown, options: unknown, work: Work, ...rest: unknown[]) => Promise<unknown>;

// A registered symbol, because an app can load both the ESM and the CommonJS build.
const FOLLOWED = Symbol.for('nestjs-redisson.followed');

/**
 * Makes each transaction of this adapter a unit of work: its locks are kept until it ends, and checked before it commits.
 * Changes the adapter, so that its hooks and private fields keep their object, and returns it.
 */
export function followTransactions<Adapter extends ClsTransactionalAdapter>(adapter: Adapter): Adapter {
  checkObject(adapter, 'The argument of followTransactions()');
  if (typeof adapter.optionsFactory !== 'function') {
    throw new InvalidArgumentError(
      "followTransactions() from 'nestjs-redisson/nestjs-cls' takes the adapter of a ClsPluginTransactional, " +
        "which has an optionsFactory. For a DataSource, import it from 'nestjs-redisson/typeorm'.",
    );
  }
  if (FOLLOWED in adapter) return adapter;
  Object.defineProperty(adapter, FOLLOWED, { value: true });

  const makeOptions = adapter.optionsFactory.bind(adapter);
  adapter.optionsFactory = (...args) => {
    const options = makeOptions(...args);
    // `wrapWithNestedTransaction` stays as it is: a savepoint commits nothing, and is already inside its transaction.
    return { ...options, wrapWithTransaction: inTransaction(options.wrapWithTransaction as Wrap) };
  };
  return adapter;
}

function inTransaction(wrapWithTransaction: Wrap): Wrap {
  return function (options, work, ...rest) {
    return unitOfWork(({ confirm }) => {
      const confirming: Work = (...args) => {
        const result = work(...args);
        // A synchronous driver commits when the callback returns, so a promise would hide a throw from it.
        if (typeof (result as PromiseLike<unknown> | undefined)?.then !== 'function') return result;
        return Promise.resolve(result).then((value) => confirm().then(() => value));
      };
      return wrapWithTransaction.call(this, options, confirming, ...rest);
    });
  };
}
