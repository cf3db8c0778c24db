import { Module } from '@nestjs/common';
import { RedissonModule } from 'nestjs-redisson';
import { DemoModule } from './demo/demo.module.js';
import { clientOptions } from './settings.js';
import { ShopModule } from './shop/shop.module.js';

@Module({ imports: [RedissonModule.forRoot(clientOptions()), ShopModule, DemoModule] })
export class AppModule {}
