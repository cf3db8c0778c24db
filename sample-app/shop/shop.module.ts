import { Module } from '@nestjs/common';
import { AccountsController } from './accounts.controller.js';
import { BannerController } from './banner.controller.js';
import { CarParkController } from './car-park.controller.js';
import { Database } from './database.js';
import { LeaderService } from './leader.service.js';
import { OrderRepository } from './order.repository.js';
import { OrdersController } from './orders.controller.js';
import { OrdersService } from './orders.service.js';
import { ProductRepository } from './product.repository.js';
import { SchoolGateController } from './school-gate.controller.js';
import { ShippingController } from './shipping.controller.js';
import { StocktakeController } from './stocktake.controller.js';

@Module({
  controllers: [
    OrdersController,
    AccountsController,
    BannerController,
    CarParkController,
    SchoolGateController,
    ShippingController,
    StocktakeController,
  ],
  providers: [Database, ProductRepository, OrderRepository, OrdersService, LeaderService],
  exports: [Database, ProductRepository, OrderRepository],
})
export class ShopModule {}
