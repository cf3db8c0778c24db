import { ignore } from '../../core/clock.js';
import { begin, handles, withCallbackScope } from '../../transactions/begin.js';
import { Database } from '../../transactions/database.js';
import type { FollowedTransaction } from '../../transactions/followed-transaction.js';
import { type Callback, isNew, type Original, wrap, wrapDerived } from './wrap.js';

export interface Knex {
  readonly context: object;
  readonly client: { readonly dialect: string };
}

/** The `trx` that the application's code gets. */
interface Transactor {
  readonly context: object;
  executionPromise: Promise<unknown>;
  raw(sql: string): PromiseLike<unknown>;
  rollback(error: unknown): Promise<unknown>;
}

/** What `knex.transaction(callback)` returns. Savepoints' queries reach its events too. */
interface KnexTransaction {
  _promise: Promise<unknown>;
  on(event: string, listener: (subject: { sql: string }) => void): void;
}

export function isKnex(value: Record<string, unknown>): boolean {
  return (
    typeof value === 'function' &&
    typeof (value as Knex).client?.dialect === 'string' &&
    !('isTransaction' in value)
  );
}

export function followKnex({ context, client }: Knex, database = Database.named(client.dialect)): void {
  if (!isNew(context)) return;
  wrapDerived<Knex>(context, ['withUserParams'], (clone) => followKnex(clone, database));
  wrap<KnexTransaction>(context, '_transaction', (start, [work, config]) => {
    if (work) return withCallbackScope(() => follow(start, work as Callback, config, database));
    return new Promise(
      (resolve, reject) => void follow(start, resolve, config, database)._promise.catch(reject),
    );
  });
}

function follow(
  start: Original<KnexTransaction>,
  work: Callback,
  config: unknown,
  database: Database,
): KnexTransaction {
  const transaction = begin(database, (config as { isolationLevel?: string }).isolationLevel);
  // Knex commits when the callback's promise resolves, so the callback's result must pass through unchanged.
  const callback = (transactor: Transactor): unknown => {
    followHandle(transactor, transaction);
    transaction.ask = (sql) => transactor.raw(sql);
    transactor.executionPromise = trx._promise;
    wrap<Promise<unknown>>(transactor, 'commit', (commit) => {
      const committing = commitChecked(commit, transactor);
      // Knex's own `commit()` never rejects, so it may not be awaited. The transaction's promise rejects too.
      committing.catch(ignore);
      return committing;
    });
    wrap(transactor, 'rollback', (rollBack) => transaction.rollBack(rollBack));
    return work(transactor);
  };
  let isCommitting = false;
  const commitChecked = async (
    commit: Original<Promise<unknown>>,
    transactor: Transactor,
  ): Promise<unknown> => {
    const checking = transaction.beforeCommit();
    try {
      if (checking) await checking;
    } catch (error) {
      await transactor.rollback(error);
      throw error;
    }
    isCommitting = true;
    const result = await commit();
    // Only this promise says whether the commit failed.
    await trx._promise.catch(ignore);
    return result;
  };

  const trx = start([callback, config]);
  trx.on('query', ({ sql }) => transaction.sending(sql));
  trx.on('query-error', (error) => transaction.failed(error));
  trx._promise = trx._promise.then(
    (value) => transaction.end(isCommitting).then(() => value),
    (error: unknown) => transaction.end(false).then(() => Promise.reject(error as Error)),
  );
  return trx;
}

/** The handle of a savepoint stands for its transaction too. */
function followHandle(transactor: Transactor, transaction: FollowedTransaction): void {
  handles.set(transactor, transaction);
  const follow = (inner: Transactor): Transactor => {
    followHandle(inner, transaction);
    return inner;
  };
  wrap<Promise<Transactor>>(transactor.context, '_transaction', (start, [work, ...rest]) =>
    work ? start([(inner: Transactor) => (work as Callback)(follow(inner)), ...rest]) : start().then(follow),
  );
}
