import { begun, byHand, handles, transactionOf } from '../../transactions/begin.js';
import { Database } from '../../transactions/database.js';
import type { FollowedTransaction } from '../../transactions/followed-transaction.js';
import { followCallback } from './callback.js';
import { type Callback, isNew, wrap, wrapDerived } from './wrap.js';

interface Command {
  execute(): Promise<unknown>;
}

export interface Kysely {
  getExecutor(): {
    readonly adapter: object;
    provideConnection(use: (connection: object) => unknown): unknown;
  };
  executeQuery(query: object): Promise<unknown>;
  rollback(): Command;
}

/** Each returns another instance on the same connections. */
const DERIVING = ['withSchema', 'withPlugin', 'withoutPlugins', 'withTables'];

export function isKysely(value: Record<string, unknown>): boolean {
  return value.isTransaction === false && typeof value.getExecutor === 'function';
}

export function followKysely(
  db: Kysely,
  database = Database.named(db.getExecutor().adapter.constructor.name),
): void {
  if (!isNew(db)) return;
  wrapDerived<Kysely>(db, DERIVING, (derived) => followKysely(derived, database));
  wrapDerived(db, ['transaction', 'startTransaction'], (builder) =>
    followBuilder(builder, database, undefined),
  );
  wrapDerived(db, ['connection'], (builder) =>
    wrap(builder, 'execute', (start, [work]) =>
      start([(single: Kysely) => (followKysely(single, database), (work as Callback)(single))]),
    ),
  );
}

function followBuilder(builder: object, database: Database, isolation: string | undefined): void {
  wrapDerived(builder, ['setIsolationLevel'], (next, [level]) =>
    followBuilder(next, database, level as string),
  );
  wrapDerived(builder, ['setAccessMode'], (next) => followBuilder(next, database, isolation));

  const begin = (handle: Kysely): FollowedTransaction => {
    const transaction = begun(database, isolation);
    transaction.ask = (sql) => handle.executeQuery({ sql, parameters: [], query: { kind: 'RawNode' } });
    // It calls back before any query of the application's, which all queue behind it.
    void handle
      .getExecutor()
      .provideConnection(async (connection) => followConnection(connection, transaction));
    return transaction;
  };
  wrap<Promise<Kysely>>(builder, 'execute', (start, [work]) => {
    if (work !== undefined) return followCallback((callback) => start([callback]), work as Callback, begin);
    return byHand(async () => {
      const handle = await start();
      followHandle(handle, begin(handle));
      return handle;
    });
  });
}

function followConnection(connection: object, transaction: FollowedTransaction): void {
  if (!handles.has(connection)) {
    wrap(connection, 'executeQuery', (send, [query]) => {
      return transactionOf(connection)?.send((query as { sql: string }).sql, send) ?? send();
    });
  }
  handles.set(connection, transaction);
}

function followHandle(handle: Kysely, transaction: FollowedTransaction): void {
  handles.set(handle, transaction);
  wrapDerived<Kysely>(handle, DERIVING, (derived) => followHandle(derived, transaction));
  wrapDerived(handle, ['savepoint', 'rollbackToSavepoint', 'releaseSavepoint'], (command) =>
    wrap<Promise<Kysely>>(command, 'execute', async (run) => {
      const derived = await run();
      followHandle(derived, transaction);
      return derived;
    }),
  );
  wrapDerived(handle, ['commit'], (command) =>
    wrap(command, 'execute', (commit) => transaction.commit(commit, () => handle.rollback().execute())),
  );
  wrapDerived(handle, ['rollback'], (command) =>
    wrap(command, 'execute', (rollBack) => transaction.rollBack(rollBack)),
  );
}
