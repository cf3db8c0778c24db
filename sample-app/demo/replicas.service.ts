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
  constructor(private readonly database: Database) {}

  async register(url: string): Promise<Replica> {
    const { name } = settings();
    await this.database.query('INSERT INTO replicas VALUES (?, ?, ?) RETURNING 1', name, url, process.pid);
    return { name, url, pid: process.pid };
  }

  /** A and B, and then every C that has run. */
  all(): Promise<Replica[]> {
    return this.database.query('SELECT * FROM replicas ORDER BY name');
  }

  async both(): Promise<[Replica, Replica]> {
    const [a, b] = await this.all();
    if (!a || !b) throw new ServiceUnavailableException('The other replica is still starting');
    return [a, b];
  }
}
