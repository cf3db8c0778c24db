import { Body, ConflictException, Controller, Get, Put } from '@nestjs/common';
import { currentHold, Locked } from 'nestjs-redisson';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { Database } from './database.js';

const Edit = z.strictObject({
  text: z.string().min(1).max(200),
  /** Imitates a process that freezes while it holds the lock. */
  stallMs: z.int().min(0).max(10_000).default(0),
});
type Edit = z.infer<typeof Edit>;

interface Banner {
  text: string;
  fencingToken: number;
}

/** A fenced lock: the database itself refuses a writer whose lease ran out and who was overtaken. */
@Controller('banner')
export class BannerController {
  constructor(private readonly database: Database) {}

  @Get()
  async read(): Promise<Banner> {
    const [banner] = await this.database.query<Banner>(
      'SELECT text, fencing_token AS fencingToken FROM banner',
    );
    return banner!;
  }

  @Put()
  @Locked('banner', { fenced: true, leaseTime: '2s' })
  async edit(@Body({ schema: Edit }) { text, stallMs }: Edit): Promise<Banner> {
    const fencingToken = currentHold()!.fencingToken!;
    await sleep(stallMs);
    const updated = await this.database.query(
      'UPDATE banner SET text = ?1, fencing_token = ?2 WHERE fencing_token <= ?2 RETURNING 1',
      text,
      fencingToken,
    );
    if (updated.length === 0) throw new ConflictException('A writer with a newer fencing token came first');
    return { text, fencingToken };
  }
}
