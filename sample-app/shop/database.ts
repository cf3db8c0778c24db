import { Injectable } from '@nestjs/common';
import Sqlite from 'libsql';
import { AsyncLocalStorage } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { settings } from '../settings.js';

const PATIENT = 'PRAGMA busy_timeout = 10000';

function connect(): Sqlite.Database {
  const sqlite = new Sqlite(settings().databaseFile);
  sqlite.exec(`${PATIENT}; PRAGMA synchronous = OFF`);
  return sqlite;
}

/** False while another connection writes. SQLite itself would wait for it with the event loop blocked. */
function tryBegin(sqlite: Sqlite.Database): boolean {
  try {
    sqlite.exec('PRAGMA busy_timeout = 0; BEGIN IMMEDIATE');
    return true;
  } catch (error) {
    if (error instanceof Sqlite.SqliteError && error.code.startsWith('SQLITE_BUSY')) return false;
    throw error;
  } finally {
    sqlite.exec(PATIENT);
  }
}

/** One SQLite file that both replicas share, standing in for a database server. */
@Injectable()
export class Database {
  private readonly shared = connect();
  private readonly ofTransaction = new AsyncLocalStorage<Sqlite.Database>();

  async query<Row>(sql: string, ...parameters: (string | number)[]): Promise<Row[]> {
    const sqlite = this.ofTransaction.getStore() ?? this.shared;
    const begins = !sql.startsWith('SELECT') && !sqlite.inTransaction;
    // SQLite answers synchronously. A server would not, and other requests would run meanwhile.
    do await sleep(1);
    while (begins && !tryBegin(sqlite));
    try {
      return sqlite.prepare(sql).all(parameters) as Row[];
    } finally {
      if (sqlite === this.shared && sqlite.inTransaction) sqlite.exec('COMMIT');
    }
  }

  /** It begins at its first write, so each read sees the latest commit, as under PostgreSQL's default. */
  async transaction<Result>(work: () => Promise<Result>): Promise<Result> {
    const sqlite = connect();
    try {
      const result = await this.ofTransaction.run(sqlite, work);
      if (sqlite.inTransaction) sqlite.exec('COMMIT');
      return result;
    } finally {
      if (sqlite.inTransaction) sqlite.exec('ROLLBACK');
      sqlite.close();
    }
  }
}
