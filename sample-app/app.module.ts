import { Module } from '@nestjs/common';
import { RedissonModule } from 'nestjs-redisson';
import { DemoModule } from './demo/demo.module.js';
import { settings } from './settings.js';
import { ShopModule } from './shop/shop.module.js';

const { redisUrl, keyPrefix } = settings();

@Module({
  imports: [
    // As an ioredis option, the prefix also covers the app's own commands on @InjectRedis().
    RedissonModule.forRoot({ url: redisUrl, redis: { keyPrefix }, shutdownTimeout: '3s' }),
    ShopModule,
    DemoModule,
  ],
})
export class AppModule {}
