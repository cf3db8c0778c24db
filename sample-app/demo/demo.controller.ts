import { Body, Controller, Get, Post } from '@nestjs/common';
import { z } from 'zod';
import { Stocktake } from '../shop/stocktake.controller.js';
import { FlashSale, type FlashSaleResult } from './flash-sale.service.js';
import { post } from './post.js';
import { Replicas } from './replicas.service.js';
import { type ScenarioResult, ScenarioRunner } from './scenario-runner.service.js';
import { type ScenarioName, SCENARIOS } from './scenarios.js';

const Sale = z.strictObject({ locked: z.boolean() });
type Sale = z.infer<typeof Sale>;

const Run = z.strictObject({ scenario: z.enum(Object.keys(SCENARIOS) as ScenarioName[]) });
type Run = z.infer<typeof Run>;

@Controller('demo')
export class DemoController {
  constructor(
    private readonly flashSale: FlashSale,
    private readonly runner: ScenarioRunner,
    private readonly replicas: Replicas,
  ) {}

  @Post('flash-sale')
  runFlashSale(@Body({ schema: Sale }) { locked }: Sale): Promise<FlashSaleResult> {
    return this.flashSale.run(locked);
  }

  @Get('scenarios')
  scenarios(): typeof SCENARIOS {
    return SCENARIOS;
  }

  @Post('scenarios')
  runScenario(@Body({ schema: Run }) { scenario }: Run): Promise<ScenarioResult> {
    return this.runner.run(SCENARIOS[scenario]);
  }

  @Post('stocktake')
  async countOnBothReplicas(@Body({ schema: Stocktake }) stocktake: Stocktake): Promise<Stocktake[]> {
    const replicas = await this.replicas.both();
    return Promise.all(replicas.map(({ url }) => post<Stocktake>(`${url}/stocktake`, stocktake)));
  }
}
