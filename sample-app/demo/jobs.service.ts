import { Injectable } from '@nestjs/common';
import { Database } from '../shop/database.js';

export type JobName = 'unguarded sale' | 'locked sale' | 'stocktake';

export interface Job {
  id: number;
  subject: string;
  status: 'running' | 'done' | 'failed';
}

/** Records slow work in the database, so that every tab on either replica can tell how it stands. */
@Injectable()
export class Jobs {
  constructor(private readonly database: Database) {}

  /** Ends once all its parts have, and then rejects if one did. */
  async run<Result>(name: JobName, subject: string, start: () => Promise<Result>[]): Promise<Result[]> {
    const [job] = await this.database.query<Job>(
      "INSERT INTO jobs (name, subject, status) VALUES (?, ?, 'running') RETURNING id",
      name,
      subject,
    );
    const parts = start();
    const failed = (await Promise.allSettled(parts)).some(({ status }) => status === 'rejected');
    await this.database.query(
      'UPDATE jobs SET status = ? WHERE id = ? RETURNING 1',
      failed ? 'failed' : 'done',
      job!.id,
    );
    return Promise.all(parts);
  }

  /** One that is running, or else the last. */
  async current(name: JobName): Promise<Job | undefined> {
    const [job] = await this.database.query<Job>(
      "SELECT id, subject, status FROM jobs WHERE name = ? ORDER BY status = 'running' DESC, id DESC LIMIT 1",
      name,
    );
    return job;
  }
}
