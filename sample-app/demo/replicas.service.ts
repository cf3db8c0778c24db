import { Injectable, ServiceUnavailableException } from '@nestjs/common';
import { settings } from '../settings.js';
import { Database } from '../shop/database.js';

export interface Replica {
  name: string;
  url: string;
  pid: number;
}

/** How the two replicas find each other. */
@Injectable()
export class Replicas {
  constructor(private readonly database: Database) {}

  async register(url: string): Promise<Replica> {
    const { name } = settings();
    await this.database.query('INSERT INTO replicas VALUES (?, ?, ?) RETURNING 1', name, url, process.pid);
    return { name, url, pid: process.pid };
  }

  async both(): Promise<[Replica, Replica]> {
    const [a, b] = await this.database.query<Replica>('SELECT * FROM replicas ORDER BY name');
    if (!a || !b) throw new ServiceUnavailableException('The other replica is still starting');
    return [a, b];
  }
}
