import { begin, handles, withCallbackScope } from '../../transactions/begin.js';
import { Database } from '../../transactions/database.js';
import type { FollowedTransaction } from '../../transactions/followed-transaction.js';
import { isNew, wrap, wrapDerived } from './wrap.js';

export interface DataSource {
  readonly manager: Manager;
  readonly options: { readonly type: string; readonly isolationLevel?: string };
}

interface Manager {
  readonly queryRunner?: QueryRunner;
}

/** A runner's latest transaction. Each query makes a runner, and a weak map of them all would slow garbage collection. */
const LATEST = Symbol('transaction');

interface QueryRunner {
  [LATEST]?: FollowedTransaction;
  readonly isReleased: boolean;
  readonly manager: Manager;
  readonly isTransactionActive: boolean;
  readonly transactionDepth: number;
  query(sql: string): Promise<unknown>;
  rollbackTransaction(): Promise<void>;
}

/** Besides `transaction`, these open one of their own, in which entity listeners and subscribers run. */
const CALLING_BACK = ['transaction', 'save', 'remove', 'softRemove', 'recover'];

export function isDataSource(value: Record<string, unknown>): boolean {
  return value['@instanceof'] === Symbol.for('DataSource');
}

/** Every transaction goes through a query runner. A manager's methods only give it a scope. */
export function followTypeOrm(dataSource: DataSource): void {
  if (!isNew(dataSource)) return;
  const database = Database.named(dataSource.options.type);
  // Its manager for MongoDB has no transactions.
  if (database.dialect === 'mongodb') return;
  // `dataSource.transaction` ends in the first manager, and every query runner gets a new one.
  followManager(dataSource.manager);
  wrapDerived(dataSource, ['createEntityManager'], followManager);
  wrapDerived<QueryRunner>(dataSource, ['createQueryRunner'], (runner) => {
    // SQLite has one runner for all callers, and hands it out with a new manager.
    if (!(LATEST in runner)) followRunner(runner, database, dataSource.options.isolationLevel);
    else if (runner[LATEST]?.byHand) handles.set(runner.manager, runner[LATEST]);
  });
}

function followManager(manager: Manager): void {
  for (const name of CALLING_BACK)
    wrap(manager, name, (call) =>
      manager.queryRunner?.isTransactionActive ? call() : withCallbackScope(call),
    );
}

function followRunner(runner: QueryRunner, database: Database, defaultIsolation: string | undefined): void {
  Object.defineProperty(runner, LATEST, { writable: true });
  wrap<Promise<void>>(runner, 'startTransaction', (start, [isolation]) => {
    // A savepoint, which shows in its SQL.
    if (runner.isTransactionActive) return start();
    if (runner[LATEST] === undefined) followStatements(runner);
    const transaction = begin(database, (isolation as string | undefined) ?? defaultIsolation);
    transaction.ask = (sql) => runner.query(sql);
    runner[LATEST] = transaction;
    if (transaction.byHand) handles.set(runner, transaction).set(runner.manager, transaction);
    return start().catch(async (error: unknown) => {
      await transaction.end(false);
      throw error;
    });
  });
}

/** Only for a runner that begins a transaction. Most send one query, and should not pay for this. */
function followStatements(runner: QueryRunner): void {
  const outermost = (): FollowedTransaction | undefined =>
    runner.transactionDepth > 1 ? undefined : runner[LATEST];

  wrap(runner, 'query', (send, [sql]) => runner[LATEST]!.send(sql, send));
  wrap<Promise<void>>(runner, 'commitTransaction', (commit) => {
    const transaction = outermost();
    if (transaction === undefined || transaction.released) return commit();
    const commitAndTell = (): Promise<void> =>
      commit().catch(async (error: unknown) => {
        // A subscriber has failed after the commit.
        if (!runner.isTransactionActive) await transaction.end(true);
        throw error;
      });
    return transaction.commit(commitAndTell, () => runner.rollbackTransaction());
  });
  wrap(runner, 'rollbackTransaction', (rollBack) => outermost()?.rollBack(rollBack) ?? rollBack());
  wrap(runner, 'release', (release) => {
    // SQLite's one runner is released by every query, and keeps its connection.
    const result = release();
    const transaction = runner[LATEST]!;
    return !transaction.released && runner.isReleased ? transaction.end(false).then(() => result) : result;
  });
}
