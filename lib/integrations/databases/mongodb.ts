import { EventEmitter } from 'node:events';
import { Alarm, now } from '../../core/clock.js';
import { begin, handles, transactionOf } from '../../transactions/begin.js';
import { Database } from '../../transactions/database.js';
import type { FollowedTransaction } from '../../transactions/followed-transaction.js';
import { type Callback, isNew, wrap, wrapDerived } from './wrap.js';

interface Session {
  /** False for one that the driver makes for a single operation. */
  readonly explicit: boolean;
  readonly transaction: object;
  abortTransaction(): Promise<unknown>;
}

export interface MongooseConnection {
  getClient(): object | null | undefined;
  on(event: 'connected', listener: () => void): void;
}

/** As long as the driver itself retries a transaction. */
const RETRY_TIME = 120_000;
/** Twice the life that a server allows a transaction by default. */
const LONGEST_PAUSE = 120_000;

export function isMongoClient(value: Record<string, unknown>): boolean {
  return (
    typeof value.withSession === 'function' &&
    typeof (value.s as { url?: unknown } | undefined)?.url === 'string'
  );
}

export function isMongooseConnection(value: Record<string, unknown>): boolean {
  return (
    typeof value.useDb === 'function' && typeof value.readyState === 'number' && value instanceof EventEmitter
  );
}

/** Mongoose's transactions are its client's, and it may make that later. */
export function followMongoose(connection: MongooseConnection): void {
  if (!isNew(connection)) return;
  const follow = (): void => {
    const client = connection.getClient();
    if (client) followMongoClient(client);
  };
  connection.on('connected', follow);
  follow();
}

export function followMongoClient(client: object): void {
  if (!isNew(client)) return;
  const database = new Database('mongodb');
  wrapDerived<Session>(
    client,
    ['startSession'],
    (session) => session.explicit && followSession(session, database),
  );
}

function followSession(session: Session, database: Database): void {
  let hasCallback = false;

  wrap(session, 'startTransaction', (start) => {
    start();
    void transactionOf(session)?.end(false);
    const transaction = begin(database, undefined, !hasCallback);
    handles.set(session, transaction);
    if (transaction.byHand) endIfAbandoned(transaction);
    wrap(session.transaction, 'transition', (change, [state]) => {
      if (state === 'TRANSACTION_IN_PROGRESS') transaction.used(true, true);
      return change();
    });
  });

  // The driver asks this for every operation, in its caller's context.
  wrap(session, 'inTransaction', (ask) => {
    transactionOf(session)?.used(false, true);
    return ask();
  });

  wrap(session, 'commitTransaction', (commit) => {
    const isFinal = (error: unknown): boolean =>
      !(error as { errorLabels?: string[] }).errorLabels?.includes('UnknownTransactionCommitResult');
    const committing = handles.get(session)?.commit(commit, () => session.abortTransaction(), isFinal);
    return committing?.catch(rethrowWithLabels) ?? commit();
  });
  wrap(session, 'abortTransaction', (abort) => handles.get(session)?.rollBack(abort) ?? abort());
  wrap(session, 'endSession', (end) => transactionOf(session)?.rollBack(end) ?? end());

  wrap(session, 'withTransaction', async (start, [work, options]) => {
    // Each attempt is a transaction of its own.
    let attempt: FollowedTransaction | undefined;
    const callback: Callback = (...args) =>
      (attempt = handles.get(session)!).run(() => (work as Callback)(...args));
    const giveUpAt = now() + RETRY_TIME;
    for (hasCallback = true; ;) {
      try {
        const result = await start([callback, options]);
        hasCallback = false;
        return result;
      } catch (error) {
        await attempt?.end(false);
        // The driver retries only errors of its own classes.
        if (attempt?.staleness !== undefined && error === attempt.staleness && now() < giveUpAt) continue;
        hasCallback = false;
        throw error;
      }
    }
  });
}

/** The server drops a transaction that its owner has forgotten, and tells nobody. */
function endIfAbandoned(transaction: FollowedTransaction): void {
  const endsAt = (): number => Math.max(transaction.startedAt, transaction.lastUsedAt) + LONGEST_PAUSE;
  const look = (): void => (now() < endsAt() ? endIfAbandoned(transaction) : transaction.abandon());
  const alarm = new Alarm(endsAt(), look, false);
  transaction.onEnd = () => alarm.cancel();
}

/** The driver, and any retry loop written after its manual, asks each error of a commit for its labels. */
function rethrowWithLabels(error: Error): never {
  if (!('hasErrorLabel' in error)) Object.defineProperty(error, 'hasErrorLabel', { value: () => false });
  throw error;
}
