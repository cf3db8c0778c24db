// A `pg` or `mysql2` pool or connection that the application uses directly. Its transactions show only in its SQL.
import type { EventEmitter } from 'node:events';
import { begin, handles, transactionOf } from '../../transactions/begin.js';
import { Database } from '../../transactions/database.js';
import { type Dialect, isolationIn, parse, type Statement } from '../../transactions/statements.js';
import type { FollowedTransaction } from '../../transactions/followed-transaction.js';
import { type Callback, isNew, type Original, wrap } from './wrap.js';

interface Connection extends EventEmitter {
  query(sql: string, callback: (error: unknown, rows: unknown) => void): unknown;
}

export function isPool(value: Record<string, unknown>): boolean {
  return typeof value.totalCount === 'number' ? 'Client' in value : typeof value._allConnections === 'object';
}

export function isConnection(value: Record<string, unknown>): boolean {
  return typeof value.connectionParameters === 'object'
    ? 'escapeLiteral' in value
    : typeof value._commands === 'object' && 'beginTransaction' in value;
}

export function followPool(pool: EventEmitter): void {
  if (!isNew(pool)) return;
  const database = new Database('totalCount' in pool ? 'postgres' : 'mysql');
  pool.on('acquire', (connection: Connection) => followConnection(connection, database));
  // A transaction that its owner has abandoned must not keep its locks. pg passes an error first.
  pool.on('release', (...args: unknown[]) => void transactionOf(args.at(-1))?.end(false));
}

export function followConnection(
  connection: Connection,
  database = new Database(dialectOf(connection)),
): void {
  if (!isNew(connection)) return;
  /** In MySQL the level is set before the transaction begins: for the next one, or for all. */
  let nextIsolation: string | undefined;
  let sessionIsolation: string | undefined;

  const ask = (sql: string): Promise<unknown> =>
    new Promise((resolve, reject) => {
      connection.query(sql, (error, rows) => (error ? reject(error as Error) : resolve(rows)));
    });

  const start = (): FollowedTransaction => {
    const transaction = begin(database, nextIsolation ?? sessionIsolation);
    nextIsolation = undefined;
    transaction.ask = ask;
    handles.set(connection, transaction);
    return transaction;
  };

  const send = (original: Original, args: unknown[]): unknown => {
    const [first] = args as [string | { text?: string; sql?: string } | undefined];
    const sql = (typeof first === 'object' ? (first?.text ?? first?.sql) : first) ?? '';
    const statement = parse(sql);
    let transaction = transactionOf(connection);
    if (statement.kind === 'begin' && (transaction === undefined || database.dialect === 'mysql')) {
      // In MySQL a BEGIN commits the transaction before it.
      void transaction?.end(true);
      const begun = (transaction = start());
      begun.sending(sql, statement);
      return onError(original, args, () => void begun.end(false));
    }
    if (transaction === undefined) {
      if (statement.kind !== 'setting' || database.dialect !== 'mysql') return original();
      if (/session/i.test(sql)) sessionIsolation = isolationIn(sql) ?? sessionIsolation;
      else nextIsolation = isolationIn(sql) ?? nextIsolation;
      return original();
    }
    if ('chains' in statement) return asPromise(original, args, (send) => end(transaction, statement, send));
    transaction.sending(sql, statement);
    return database.dialect === 'mysql'
      ? onError(original, args, (error) => transaction.failed(error))
      : original();
  };

  const end = async (
    transaction: FollowedTransaction,
    statement: Statement & { chains: boolean },
    send: () => Promise<unknown>,
  ): Promise<unknown> => {
    const result = await (statement.kind === 'commit'
      ? transaction.commit(send, () => ask('ROLLBACK'))
      : transaction.rollBack(send));
    if (statement.chains) start();
    return result;
  };

  wrap(connection, 'query', send);
  if ('execute' in connection) wrap(connection, 'execute', send);
  // Not 'error': a listener for that would keep the process from hearing of an error that nobody handles.
  connection.on('end', () => void transactionOf(connection)?.end(false));
}

function dialectOf(connection: object): Dialect {
  return 'beginTransaction' in connection ? 'mysql' : 'postgres';
}

/** The drivers answer through a callback if they get one. Otherwise pg returns a promise. */
function onError(original: Original, args: unknown[], listener: (error: unknown) => void): unknown {
  const callback = args.at(-1);
  if (typeof callback === 'function') {
    const listening = function (this: unknown, ...answer: unknown[]): unknown {
      if (answer[0]) listener(answer[0]);
      return (callback as Callback).apply(this, answer);
    };
    return original(args.with(-1, listening));
  }
  const result = original();
  if (!(result instanceof Promise)) return result;
  return result.catch((error: unknown) => {
    listener(error);
    throw error;
  });
}

/** Lets `around` send the statement when it is ready to, and answers the caller in the way that it asked for. */
function asPromise(
  original: Original,
  args: unknown[],
  around: (send: () => Promise<unknown>) => Promise<unknown>,
): unknown {
  const callback = args.at(-1);
  const given = typeof callback === 'function' ? args.slice(0, -1) : args;
  const answered = around(
    () =>
      new Promise((resolve, reject) => {
        original([
          ...given,
          (error: unknown, ...results: unknown[]) => (error ? reject(error as Error) : resolve(results)),
        ]);
      }),
  ) as Promise<unknown[]>;
  if (typeof callback !== 'function') return answered.then(([result]) => result);
  answered.then(
    (results) => process.nextTick(callback, null, ...results),
    (error: unknown) => process.nextTick(callback, error),
  );
  return undefined;
}
