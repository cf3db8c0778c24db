import { transactionOf, withCallbackScope } from '../../transactions/begin.js';
import { isNew, wrap, wrapDerived } from './wrap.js';

interface Connection {
  getKnex?(): object;
  getClient(): object;
}

export interface EntityManager {
  readonly transactionContext?: object;
  getContext(validate: boolean): EntityManager;
  getConnection(type: 'write'): Connection;
}

export function isEntityManager(value: Record<string, unknown>): boolean {
  return typeof value.getUnitOfWork === 'function' && typeof value.global === 'boolean';
}

/**
 * Its transactions are those of the Knex, Kysely or MongoDB client underneath, which it may make at any time.
 * `em.transactional()` and `em.flush()` both end in the connection's `transactional`.
 */
export function followMikroOrm(em: EntityManager, follow: (client: object) => void): void {
  const connection = em.getConnection('write');
  if (!isNew(connection)) return;
  wrap(connection, 'begin', (start) => {
    follow(connection.getKnex?.() ?? connection.getClient());
    return start();
  });
  // A change waits in memory until the commit, so a method can use a transaction without a statement. Every operation
  // asks for its context, and forks share only the prototype.
  const prototype = Object.getPrototypeOf(em) as object;
  if (isNew(prototype)) {
    wrapDerived<EntityManager>(prototype, ['getContext'], ({ transactionContext }) => {
      const transaction = transactionOf(transactionContext);
      if (transaction?.byHand) transaction.used(false, true);
    });
    // That also holds for starting an inner transaction, which does not use the outer one. These always do.
    for (const name of ['persist', 'remove']) {
      wrap(prototype, name, (change, _, self) => {
        transactionOf((self as EntityManager).getContext(false).transactionContext)?.used(false, true);
        return change();
      });
    }
  }
  wrap(connection, 'transactional', (start, [, options]) =>
    (options as { ctx?: unknown } | undefined)?.ctx ? start() : withCallbackScope(start),
  );
}
