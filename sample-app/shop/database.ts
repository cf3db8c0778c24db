import { Injectable } from '@nestjs/common';
import { Kysely, SqliteAdapter, SqliteIntrospector, SqliteQueryCompiler } from 'kysely';
import type { Tables } from './schema.js';
import { SqliteDriver } from './sqlite-driver.js';

/** The database, or one of its transactions. */
export type Executor = Kysely<Tables>;

/** Kysely, on one SQLite file that the replicas share. As a provider, it has its transactions followed. */
@Injectable()
export class Database extends Kysely<Tables> {
  constructor() {
    super({
      dialect: {
        createDriver: () => new SqliteDriver(),
        createAdapter: () => new SqliteAdapter(),
        createQueryCompiler: () => new SqliteQueryCompiler(),
        createIntrospector: (db) => new SqliteIntrospector(db),
      },
    });
  }
}
