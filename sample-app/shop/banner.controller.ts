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
  constructor(private readonly db: Database) {}

  @Get()
  read(): Promise<Banner> {
    return this.db
      .selectFrom('banner')
      .select(['text', 'fencing_token as fencingToken'])
      .executeTakeFirstOrThrow();
  }

  @Put()
  @Locked('banner', { fenced: true, leaseTime: '2s' })
  async edit(@Body({ schema: Edit }) { text, stallMs }: Edit): Promise<Banner> {
    const fencingToken = currentHold()!.fencingToken!;
    await sleep(stallMs);
    const { numUpdatedRows } = await this.db
      .updateTable('banner')
      .set({ text, fencing_token: fencingToken })
      .where('fencing_token', '<=', fencingToken)
      .executeTakeFirst();
    if (numUpdatedRows === 0n) throw new ConflictException('A writer with a newer fencing token came first');
    return { text, fencingToken };
  }
}
