// Makes one SQLite file behave like a database server. An app on PostgreSQL or MySQL needs none of this.
// Kysely's own SQLite driver has a single connection, and blocks the event loop while another process writes.
import type { CompiledQuery, DatabaseConnection, Driver, QueryResult } from 'kysely';
import Sqlite from 'libsql';
import { setTimeout as sleep } from 'node:timers/promises';
import { settings } from '../settings.js';

const PATIENT = 'PRAGMA busy_timeout = 10000';

function open(): Sqlite.Database {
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

export class SqliteConnection implements DatabaseConnection {
  private ofTransaction: Sqlite.Database | undefined;

  /** @param shared Runs every statement that is outside a transaction. */
  constructor(private readonly shared: Sqlite.Database) {}

  async executeQuery<Row>({ sql, parameters }: CompiledQuery): Promise<QueryResult<Row>> {
    const sqlite = this.ofTransaction ?? this.shared;
    const begins = !sql.startsWith('select') && !sqlite.inTransaction;
    // SQLite answers synchronously. A server would not, and other requests would run meanwhile.
    do await sleep(1);
    while (begins && !tryBegin(sqlite));
    try {
      const statement = sqlite.prepare(sql);
      if (statement.columns().length > 0) return { rows: statement.all(parameters) as Row[] };
      return { rows: [], numAffectedRows: BigInt(statement.run(parameters).changes) };
    } finally {
      if (sqlite === this.shared && sqlite.inTransaction) sqlite.exec('COMMIT');
    }
  }

  streamQuery(): never {
    throw new Error('The sample’s SQLite driver does not stream.');
  }

  /** SQLite hears of it at the first write, so each read sees the latest commit, as under PostgreSQL's default. */
  begin(): void {
    this.ofTransaction = open();
  }

  async end(how: 'COMMIT' | 'ROLLBACK'): Promise<void> {
    if (this.ofTransaction?.inTransaction) this.ofTransaction.exec(how);
    this.ofTransaction?.close();
    this.ofTransaction = undefined;
  }
}

export class SqliteDriver implements Driver {
  private shared!: Sqlite.Database;

  async init(): Promise<void> {
    this.shared = open();
  }

  async acquireConnection(): Promise<SqliteConnection> {
    return new SqliteConnection(this.shared);
  }

  async beginTransaction(connection: SqliteConnection): Promise<void> {
    connection.begin();
  }

  commitTransaction(connection: SqliteConnection): Promise<void> {
    return connection.end('COMMIT');
  }

  rollbackTransaction(connection: SqliteConnection): Promise<void> {
    return connection.end('ROLLBACK');
  }

  async releaseConnection(): Promise<void> {}

  async destroy(): Promise<void> {
    this.shared.close();
  }
}
