import { settleWithin } from '../core/clock.js';
import { snapshots } from './snapshots.js';
import type { Dialect } from './statements.js';

/** Sends a statement of the library's own to a transaction, and resolves to its rows in any shape. */
export type Ask = (sql: string) => PromiseLike<unknown>;

const LOOKUP_TIME = 1000;
const ASK_FOR_ISOLATION = {
  postgres: "SELECT current_setting('transaction_isolation')",
  // The variable has one name in MySQL and another in MariaDB.
  mysql: "SHOW VARIABLES WHERE Variable_name IN ('transaction_isolation', 'tx_isolation')",
};

/** One database client that is followed. */
export class Database {
  private defaultIsolation: string | undefined;
  private lookup: Promise<void> | undefined;

  /** @param dialect Undefined for any other database, such as SQLite. */
  constructor(readonly dialect: Dialect | undefined) {
    if (dialect !== undefined) snapshots.arePossible = true;
  }

  /** For the name that a library gives its database. */
  static named(name: unknown): Database {
    const text = String(name).toLowerCase();
    if (/^pg|postgres|cockroach/.test(text)) return new Database('postgres');
    if (/mysql|maria/.test(text)) return new Database('mysql');
    return new Database(text.includes('mongo') ? 'mongodb' : undefined);
  }

  /**
   * Whether a transaction goes on reading what was committed before its first read.
   *
   * @param isolation The level that it asked for. The server's default is looked up once, when first needed.
   */
  async readsSnapshot(isolation: string | undefined, ask: Ask | undefined): Promise<boolean> {
    const { dialect } = this;
    if (dialect === undefined || dialect === 'mongodb') return dialect === 'mongodb';
    if ((isolation ?? this.defaultIsolation) === undefined) await (this.lookup ??= this.lookUp(dialect, ask));
    const level = isolation ?? this.defaultIsolation;
    if (level === undefined) return dialect === 'mysql';
    // Under SERIALIZABLE, MySQL locks the latest rows.
    return /repeatable/i.test(level) || (dialect === 'postgres' && /serializable/i.test(level));
  }

  /** The query can queue behind a cursor that the caller has open, so the caller waits only `LOOKUP_TIME` for it. */
  private lookUp(dialect: 'postgres' | 'mysql', ask: Ask | undefined): Promise<void> {
    const answered = isolationOf(dialect, ask).then((level) => {
      this.defaultIsolation = level;
      this.lookup = undefined;
    });
    return settleWithin(LOOKUP_TIME, answered);
  }
}

async function isolationOf(dialect: 'postgres' | 'mysql', ask: Ask | undefined): Promise<string | undefined> {
  try {
    const rows = JSON.stringify(await ask?.(ASK_FOR_ISOLATION[dialect]));
    return /repeatable|serializable|committed/i.exec(rows)?.[0];
  } catch {
    // The transaction has failed, and its owner will hear of that from its own next statement.
    return undefined;
  }
}
