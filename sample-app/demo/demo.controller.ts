import { Body, Controller, Post } from '@nestjs/common';
import { z } from 'zod';
import { Stocktake } from '../shop/stocktake.controller.js';
import { FlashSale, type FlashSaleResult } from './flash-sale.service.js';
import { Jobs } from './jobs.service.js';
import { post } from './post.js';
import { Replicas } from './replicas.service.js';

const Sale = z.strictObject({ locked: z.boolean() });
type Sale = z.infer<typeof Sale>;

@Controller('demo')
export class DemoController {
  constructor(
    private readonly flashSale: FlashSale,
    private readonly replicas: Replicas,
    private readonly jobs: Jobs,
  ) {}

  @Post('flash-sale')
  runFlashSale(@Body({ schema: Sale }) { locked }: Sale): Promise<FlashSaleResult> {
    return this.flashSale.run(locked);
  }

  @Post('stocktake')
  async countOnBothReplicas(@Body({ schema: Stocktake }) stocktake: Stocktake): Promise<Stocktake[]> {
    const replicas = await this.replicas.both();
    return this.jobs.run('stocktake', stocktake.shelf, () =>
      replicas.map(({ url }) => post<Stocktake>(`${url}/stocktake`, stocktake)),
    );
  }
}
