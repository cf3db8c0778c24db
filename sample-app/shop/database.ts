import { Injectable } from '@nestjs/common';
import Sqlite from 'libsql';
import { setTimeout as sleep } from 'node:timers/promises';
import { settings } from '../settings.js';

/** One SQLite file that both replicas share, standing in for a database server. */
@Injectable()
export class Database {
  private readonly sqlite = new Sqlite(settings().databaseFile);

  constructor() {
    this.sqlite.exec('PRAGMA busy_timeout = 10000; PRAGMA synchronous = OFF');
  }

  async query<Row>(sql: string, ...parameters: (string | number)[]): Promise<Row[]> {
    // SQLite answers synchronously. A server would not, and other requests would run meanwhile.
    await sleep(1);
    return this.sqlite.prepare(sql).all(parameters) as Row[];
  }
}
