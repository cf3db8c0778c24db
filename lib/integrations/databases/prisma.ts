import { begun, handles, transactionOf } from '../../transactions/begin.js';
import { Database } from '../../transactions/database.js';
import type { FollowedTransaction } from '../../transactions/followed-transaction.js';
import { followCallback, followSavepoint } from './callback.js';
import { type Callback, isNew, wrap } from './wrap.js';

interface Options {
  readonly isolationLevel?: string;
}

export interface PrismaClient {
  /** What `$extends` builds on. Every extended client inherits from it. */
  readonly _originalClient?: PrismaClient;
  readonly _activeProvider: string;
  readonly _engineConfig: { readonly transactionOptions?: Options };
  readonly _requestHandler: object;
  $queryRawUnsafe(sql: string): PromiseLike<unknown>;
}

interface Request {
  readonly action: string;
  readonly transaction?: { readonly id: string };
  readonly protocolQuery?: { readonly query?: { readonly arguments?: { readonly query?: string } } };
}

export function isPrismaClient(value: Record<string, unknown>): boolean {
  return typeof value._clientVersion === 'string' && typeof value._activeProvider === 'string';
}

export function followPrisma(given: PrismaClient): void {
  const client = given._originalClient ?? given;
  if (!isNew(client._requestHandler)) return;
  const database = Database.named(client._activeProvider);
  const byId = new Map<string, FollowedTransaction>();
  /** Prisma makes the callback's client just before it calls back. Its requests name their transaction by id. */
  let lastId = '';

  wrap(client, '_createItxClient', (create, [info]) => {
    lastId = (info as { id: string }).id;
    return create();
  });

  wrap(client, '$transaction', (start, [work, options], self) => {
    // A list of queries runs none of the application's code, so it is like a single statement.
    if (typeof work !== 'function') return start();
    const withCallback = (callback: Callback): unknown => start([callback, options]);
    const outer = transactionOf(self);
    if (outer) {
      return followSavepoint(outer, () =>
        withCallback((inner) => {
          handles.set(inner as object, outer);
          return (work as Callback)(inner);
        }),
      );
    }
    let id = '';
    const result = followCallback(withCallback, work as Callback, (inner: PrismaClient) => {
      const { isolationLevel } = { ...client._engineConfig.transactionOptions, ...(options as Options) };
      const transaction = begun(database, isolationLevel);
      transaction.ask = (sql) => inner.$queryRawUnsafe(sql);
      handles.set(inner, transaction);
      byId.set((id = lastId), transaction);
      return transaction;
    });
    return (result as Promise<unknown>).finally(() => byId.delete(id));
  });

  wrap(client._requestHandler, 'request', (send, [request]) => {
    const { action, transaction: info, protocolQuery } = request as Request;
    const transaction = info && byId.get(info.id);
    return transaction
      ? transaction.send(protocolQuery?.query?.arguments?.query ?? sqlLike(action), send)
      : send();
  });
}

/** SQL that stands for a Prisma action. Most of Prisma's writes also read their row. */
function sqlLike(action: string): string {
  if (/^(find|count|aggregate|groupBy)/.test(action)) return 'SELECT FROM';
  return action.endsWith('Many') ? 'UPDATE' : 'UPDATE; SELECT FROM';
}
