// What needs @nestjs/throttler and @nestjs/schedule, which the app installs after its other programs have run.
import assert from 'node:assert/strict';
import { EventEmitter, once } from 'node:events';
import { Controller, Get, Injectable, Module } from '@nestjs/common';
import { APP_GUARD, NestFactory } from '@nestjs/core';
import { Cron, ScheduleModule } from '@nestjs/schedule';
import { ThrottlerGuard, ThrottlerModule } from '@nestjs/throttler';
import { OncePerTick, RedissonClient, RedissonModule } from 'nestjs-redisson';
import { RedissonThrottlerStorage } from 'nestjs-redisson/throttler';

const events = new EventEmitter();

@Controller()
class Home {
  @Get()
  home(): string {
    return 'home';
  }
}

@Injectable()
class Jobs {
  @Cron('* * * * * *', { timeZone: 'Europe/Berlin' })
  @OncePerTick()
  async tick(): Promise<void> {
    events.emit('tick');
  }
}

@Module({
  imports: [
    RedissonModule.forRoot({ url: process.argv[2]! }),
    ScheduleModule.forRoot(),
    ThrottlerModule.forRootAsync({
      inject: [RedissonClient],
      useFactory: (client: RedissonClient) => ({
        throttlers: [{ limit: 1, ttl: 3_600_000 }],
        storage: new RedissonThrottlerStorage(client),
      }),
    }),
  ],
  controllers: [Home],
  providers: [Jobs, { provide: APP_GUARD, useClass: ThrottlerGuard }],
})
class AppModule {}

async function main(): Promise<void> {
  const app = await NestFactory.create(AppModule, { logger: ['error'] });
  await app.listen(0, '127.0.0.1');
  const url = await app.getUrl();
  assert.deepEqual([(await fetch(url)).status, (await fetch(url)).status], [200, 429]);
  await once(events, 'tick');
  await app.close();
  console.log('throttled and scheduled');
}

void main();
