import { Body, Controller, Post } from '@nestjs/common';
import { Locked } from 'nestjs-redisson';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';

const Shelf = z
  .string()
  .min(1)
  .max(60)
  .refine((name) => name.isWellFormed(), 'Not valid Unicode');
export const Stocktake = z.strictObject({ shelf: Shelf });
export type Stocktake = z.infer<typeof Stocktake>;

@Controller('stocktake')
export class StocktakeController {
  /** Slow on purpose, so that there is time to see its holder and its waiters on the page. */
  @Post()
  @Locked('shelf:#{0.shelf}')
  async count(@Body({ schema: Stocktake }) { shelf }: Stocktake): Promise<Stocktake> {
    await sleep(2_500);
    return { shelf };
  }
}
