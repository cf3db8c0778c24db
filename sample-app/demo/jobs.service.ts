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
  constructor(private readonly db: Database) {}

  /** Ends once all its parts have, and then rejects if one did. */
  async run<Result>(name: JobName, subject: string, start: () => Promise<Result>[]): Promise<Result[]> {
    const { id } = await this.db
      .insertInto('jobs')
      .values({ name, subject, status: 'running' })
      .returning('id')
      .executeTakeFirstOrThrow();
    const parts = start();
    const failed = (await Promise.allSettled(parts)).some(({ status }) => status === 'rejected');
    await this.db
      .updateTable('jobs')
      .set({ status: failed ? 'failed' : 'done' })
      .where('id', '=', id)
      .execute();
    return Promise.all(parts);
  }

  /** One that is running, or else the last. */
  current(name: JobName): Promise<Job | undefined> {
    return this.db
      .selectFrom('jobs')
      .select(['id', 'subject', 'status'])
      .where('name', '=', name)
      .orderBy((job) => job('status', '=', 'running'), 'desc')
      .orderBy('id', 'desc')
      .limit(1)
      .executeTakeFirst();
  }
}
