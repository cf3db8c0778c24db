import { type MiddlewareConsumer, Module, type NestModule } from '@nestjs/common';
import { RedissonModule } from 'nestjs-redisson';
import { CRASH_AWARE } from '../../patterns/crash-timeout.service.js';
import { ProductCache } from '../../patterns/product-cache.js';
import { ProductMap } from '../../patterns/product-map.js';
import { clientOptions } from '../../settings.js';
import { Database } from '../../shop/database.js';
import { OrderRepository } from '../../shop/order.repository.js';
import { OrdersService } from '../../shop/orders.service.js';
import { ProductRepository } from '../../shop/product.repository.js';
import { ActorsController } from './actors.controller.js';
import { DriverProbe } from './driver-probe.js';
import { LibraryProbe } from './library-probe.js';
import { CONTROLLERS, SERVICES } from './patterns.js';
import {
  ProbedOrderRepository,
  ProbedProductCache,
  ProbedProductMap,
  ProbedProductRepository,
} from './probes.js';
import { runAsSender } from './submit.js';

/** The patterns, wired to probes. */
@Module({
  imports: [RedissonModule.forRoot({ ...clientOptions(), ...CRASH_AWARE })],
  controllers: [ActorsController, ...Object.values(CONTROLLERS)],
  providers: [
    ...Object.values(SERVICES),
    OrdersService,
    LibraryProbe,
    DriverProbe,
    Database,
    { provide: ProductRepository, useClass: ProbedProductRepository },
    { provide: OrderRepository, useClass: ProbedOrderRepository },
    { provide: ProductCache, useClass: ProbedProductCache },
    { provide: ProductMap, useClass: ProbedProductMap },
  ],
  exports: [ProductCache],
})
export class ActorsModule implements NestModule {
  configure(consumer: MiddlewareConsumer): void {
    consumer.apply(runAsSender).forRoutes(...Object.values(CONTROLLERS));
  }
}
