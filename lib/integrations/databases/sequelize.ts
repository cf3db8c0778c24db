import { begin, handles, transactionOf, withCallbackScope } from '../../transactions/begin.js';
import { Database } from '../../transactions/database.js';
import { isNew, wrap } from './wrap.js';

interface Handle {
  /** Set for a savepoint. */
  readonly parent?: Handle;
  readonly options: { readonly isolationLevel?: string | null };
  rollback(): Promise<void>;
}

interface Options {
  readonly transaction?: Handle | null;
}

export interface Sequelize {
  readonly constructor: { readonly _cls?: { get(name: string): Handle | undefined } };
  getDialect(): string;
  getQueryInterface(): object;
  query(sql: string, options: Options): Promise<unknown>;
}

export function isSequelize(value: Record<string, unknown>): boolean {
  return typeof value.getQueryInterface === 'function' && typeof value.modelManager === 'object';
}

export function followSequelize(sequelize: Sequelize): void {
  if (!isNew(sequelize)) return;
  const database = Database.named(sequelize.getDialect());
  const queries = sequelize.getQueryInterface();

  wrap(sequelize, 'transaction', (start, args) => {
    const isManaged = args.some((arg) => typeof arg === 'function');
    return isManaged && !(args[0] as Options | undefined)?.transaction ? withCallbackScope(start) : start();
  });

  wrap(queries, 'startTransaction', (start, args) => {
    const handle = args[0] as Handle;
    const outer = transactionOf(handle.parent);
    if (outer) handles.set(handle, outer);
    if (handle.parent) return start();
    const transaction = begin(database, handle.options.isolationLevel ?? undefined);
    transaction.ask = (sql) => sequelize.query(sql, { transaction: handle });
    handles.set(handle, transaction);
    wrap(handle, 'commit', (commit) => transaction.commit(commit, () => handle.rollback()));
    wrap(handle, 'rollback', (rollBack) => transaction.rollBack(rollBack));
    return start();
  });

  // `commit()` goes on to run the `afterCommit` hooks, which are outside the transaction and may fail.
  wrap(queries, 'commitTransaction', async (commit, [handle]) => {
    const result = await commit();
    if (!(handle as Handle).parent) await transactionOf(handle)?.end(true);
    return result;
  });

  wrap(sequelize, 'query', (send, [sql, options]) => {
    const { transaction = sequelize.constructor._cls?.get('transaction') } = (options ?? {}) as Options;
    return transactionOf(transaction)?.send((sql as { query?: string })?.query ?? sql, send) ?? send();
  });
}
