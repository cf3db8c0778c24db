import { withCallbackScope } from '../../transactions/begin.js';
import { isNew, wrap } from './wrap.js';

interface Connection {
  getKnex?(): object;
  getClient(): object;
}

export interface EntityManager {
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
  wrap(connection, 'transactional', (start, [, options]) =>
    (options as { ctx?: unknown } | undefined)?.ctx ? start() : withCallbackScope(start),
  );
}
