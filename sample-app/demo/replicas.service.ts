import { Injectable, ServiceUnavailableException } from '@nestjs/common';
import { settings } from '../settings.js';
import { Database } from '../shop/database.js';

export interface Replica {
  name: string;
  url: string;
  pid: number;
}

/** How the replicas find each other. */
@Injectable()
export class Replicas {
  constructor(private readonly db: Database) {}

  async register(url: string): Promise<Replica> {
    const replica = { name: settings().name, url, pid: process.pid };
    await this.db.insertInto('replicas').values(replica).execute();
    return replica;
  }

  /** A and B, and then every C that has run. */
  all(): Promise<Replica[]> {
    return this.db.selectFrom('replicas').selectAll().orderBy('name').execute();
  }

  async both(): Promise<[Replica, Replica]> {
    const [a, b] = await this.all();
    if (!a || !b) throw new ServiceUnavailableException('The other replica is still starting');
    return [a, b];
  }
}
