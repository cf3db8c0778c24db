import { Module } from '@nestjs/common';
import { ShopModule } from '../shop/shop.module.js';
import { ActorsModule } from './actors/actors.module.js';
import { DemoController } from './demo.controller.js';
import { FlashSale } from './flash-sale.service.js';
import { Jobs } from './jobs.service.js';
import { Replicas } from './replicas.service.js';
import { ScenarioRunner } from './scenarios/scenario-runner.service.js';
import { ScenariosController } from './scenarios/scenarios.controller.js';
import { Spares } from './spare/spares.service.js';
import { StateController } from './state.controller.js';
import { StatusController } from './status.controller.js';

@Module({
  imports: [ShopModule, ActorsModule],
  controllers: [DemoController, ScenariosController, StatusController, StateController],
  providers: [Replicas, Spares, Jobs, FlashSale, ScenarioRunner],
})
export class DemoModule {}
