import { begun, handles, transactionOf } from '../../transactions/begin.js';
import { Database } from '../../transactions/database.js';
import type { FollowedTransaction } from '../../transactions/followed-transaction.js';
import { followCallback, followSavepoint } from './callback.js';
import { type Callback, isNew, wrap, wrapDerived } from './wrap.js';

export interface Drizzle {
  readonly dialect: object;
  readonly session: object;
  execute(sql: string): PromiseLike<unknown>;
}

/** Drizzle names its classes under this symbol: `PgDialect`, `MySqlDialect` and so on. */
function kindOf(value: unknown): unknown {
  return Reflect.get(Object(value).constructor ?? {}, Symbol.for('drizzle:entityKind'));
}

export function isDrizzle(value: Record<string, unknown>): boolean {
  return typeof kindOf(value.dialect) === 'string' && typeof kindOf(value.session) === 'string';
}

export function followDrizzle({ dialect, session }: Drizzle): void {
  if (!isNew(session)) return;
  const database = Database.named(kindOf(dialect));
  wrap(session, 'transaction', (start, [work, config]) =>
    followCallback(
      (callback) => start([callback, config]),
      work as Callback,
      (handle: Drizzle) => {
        const { isolationLevel, withConsistentSnapshot } = (config ?? {}) as Record<
          string,
          string | undefined
        >;
        const transaction = begun(database, isolationLevel);
        if (withConsistentSnapshot) transaction.used(true, false);
        transaction.ask = (sql) => handle.execute(sql);
        followHandle(handle, transaction);
        return transaction;
      },
    ),
  );
}

function followHandle(handle: Drizzle, transaction: FollowedTransaction): void {
  const { session } = handle;
  // Over a single connection, one session serves every transaction.
  if (!handles.has(session)) {
    wrapDerived(session, ['prepareQuery'], (query, [built]) => {
      const { sql } = built as { sql: string };
      if (transactionOf(session)?.database.dialect === undefined) return transactionOf(session)?.sending(sql);
      wrap(query, 'execute', (send) => transactionOf(session)?.send(sql, send) ?? send());
    });
  }
  handles.set(session, transaction);
  wrap(handle, 'transaction', (start, [work]) => {
    const callback: Callback = (inner) => {
      followHandle(inner as Drizzle, transaction);
      return (work as Callback)(inner);
    };
    return followSavepoint(transaction, () => start([callback]));
  });
}
