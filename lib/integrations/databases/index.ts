// Finds database clients by their shape, so that none of their libraries has to be installed.
import { followDrizzle, isDrizzle } from './drizzle.js';
import { followKnex, isKnex } from './knex.js';
import { followKysely, isKysely } from './kysely.js';
import { followMikroOrm, isEntityManager } from './mikro-orm.js';
import { followMongoClient, followMongoose, isMongoClient, isMongooseConnection } from './mongodb.js';
import { followConnection, followPool, isConnection, isPool } from './pools.js';
import { followPrisma, isPrismaClient } from './prisma.js';
import { followSequelize, isSequelize } from './sequelize.js';
import { followTypeOrm, isDataSource } from './typeorm.js';

type Library = [recognises: (value: Record<string, unknown>) => boolean, follow: (client: never) => void];

const LIBRARIES: Library[] = [
  [isDataSource, followTypeOrm],
  [isPrismaClient, followPrisma],
  [isMongooseConnection, followMongoose],
  [isMongoClient, followMongoClient],
  [isDrizzle, followDrizzle],
  [isEntityManager, (em) => followMikroOrm(em, (client) => followClientsIn([client]))],
  [isSequelize, followSequelize],
  [isKnex, followKnex],
  [isKysely, followKysely],
  [isPool, followPool],
  [isConnection, followConnection],
];

/** Enough for a service that keeps a list of clients, or a wrapper such as mysql2's pool for promises. */
const MAX_DEPTH = 2;
/** An object with more properties than this is data. */
const MAX_PROPERTIES = 1000;

/** Follows the transactions of each of these that is a database client, or has one among its properties. */
export function followClientsIn(providers: readonly unknown[]): void {
  const seen = new Set<unknown>();
  let values = providers;
  for (let depth = 0; depth <= MAX_DEPTH; depth++) {
    const inner: unknown[] = [];
    for (const value of values) {
      if (Object(value) !== value || ArrayBuffer.isView(value) || seen.has(value)) continue;
      seen.add(value);
      const [, follow] =
        quietly(() => LIBRARIES.find(([recognises]) => recognises(value as Record<string, unknown>))) ?? [];
      if (follow) follow(value as never);
      else if (depth < MAX_DEPTH) inner.push(...(quietly(() => propertiesOf(value as object)) ?? []));
    }
    values = inner;
  }
}

/** Getters are the application's code, and are not run. */
function propertiesOf(value: object): unknown[] {
  if (value instanceof Map)
    return value.size > MAX_PROPERTIES ? [] : [...(value.values() as Iterable<unknown>)];
  const names = Object.keys(value);
  if (names.length > MAX_PROPERTIES) return [];
  return names.map((name): unknown => Object.getOwnPropertyDescriptor(value, name)?.value);
}

/** A provider can be a proxy that throws when it is touched outside a request, or asked for an unknown setting. */
function quietly<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch {
    return undefined;
  }
}
