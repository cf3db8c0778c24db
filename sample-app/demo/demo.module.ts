import { Module } from '@nestjs/common';
import { ProductCache } from '../patterns/product-cache.js';
import { ProductRepository } from '../shop/product.repository.js';
import { ShopModule } from '../shop/shop.module.js';
import { ActorsController } from './actors.controller.js';
import { DemoController } from './demo.controller.js';
import { FlashSale } from './flash-sale.service.js';
import { PATTERNS } from './patterns.js';
import { LibraryProbe, ProbedProductCache, ProbedProductRepository } from './probes.js';
import { Replicas } from './replicas.service.js';
import { ScenarioRunner } from './scenario-runner.service.js';
import { StatusController } from './status.controller.js';

@Module({
  imports: [ShopModule],
  controllers: [DemoController, ActorsController, StatusController],
  providers: [
    ...Object.values(PATTERNS),
    { provide: ProductRepository, useClass: ProbedProductRepository },
    { provide: ProductCache, useClass: ProbedProductCache },
    LibraryProbe,
    Replicas,
    FlashSale,
    ScenarioRunner,
  ],
})
export class DemoModule {}
