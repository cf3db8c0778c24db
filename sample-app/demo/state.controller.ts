import { Controller, Get } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import { RedissonClient } from 'nestjs-redisson';
import { CarParkController } from '../shop/car-park.controller.js';
import { SchoolGateController } from '../shop/school-gate.controller.js';
import { CARRIER } from '../shop/shipping.controller.js';
import { FlashSale } from './flash-sale.service.js';
import { Jobs } from './jobs.service.js';
import { StatusController } from './status.controller.js';

/** All that the page's cards say, in one answer. The page itself remembers none of it. */
@Controller('demo/state')
export class StateController {
  constructor(
    private readonly modules: ModuleRef,
    private readonly redisson: RedissonClient,
    private readonly flashSale: FlashSale,
    private readonly jobs: Jobs,
  ) {}

  @Get()
  async state(): Promise<object> {
    const { key, rate, per } = CARRIER;
    const [status, carPark, school, quotesLeft, unguarded, locked, stocktake] = await Promise.all([
      this.modules.get(StatusController).status(),
      this.modules.get(CarParkController, { strict: false }).state(),
      this.modules.get(SchoolGateController, { strict: false }).state(),
      this.redisson.getRateLimiter(key, { rate, per }).availablePermits(),
      this.flashSale.current(false),
      this.flashSale.current(true),
      this.jobs.current('stocktake'),
    ]);
    return {
      ...status,
      carPark,
      school,
      quotes: { rate, left: quotesLeft },
      sales: { unguarded, locked },
      stocktake,
    };
  }
}
