// Prints the block that the guard asks of the storage, for each way to write one of no length.
import { Controller, Get, Module, UseGuards } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Throttle, ThrottlerGuard, ThrottlerModule } from '@nestjs/throttler';
import { RedissonClient, RedissonModule } from 'nestjs-redisson';
import { RedissonThrottlerStorage } from 'nestjs-redisson/throttler';

const { url } = JSON.parse(process.argv[2]!);
const blocks: number[] = [];

class WatchedStorage extends RedissonThrottlerStorage {
  increment(...args) {
    blocks.push(args[3]);
    return super.increment(...args);
  }
}

@Controller()
@UseGuards(ThrottlerGuard)
class Routes {
  @Get('number')
  @Throttle({ default: { blockDuration: 0 } })
  number() {}

  @Get('function')
  @Throttle({ default: { blockDuration: () => 0 } })
  function() {}
}

@Module({
  imports: [
    RedissonModule.forRoot({ url }),
    ThrottlerModule.forRootAsync({
      inject: [RedissonClient],
      useFactory: (client) => ({
        throttlers: [{ limit: 1, ttl: 60_000 }],
        storage: new WatchedStorage(client),
      }),
    }),
  ],
  controllers: [Routes],
})
class AppModule {}

async function main() {
  const app = await NestFactory.create(AppModule, { logger: ['error'] });
  await app.listen(0, '127.0.0.1');
  const statuses = [];
  for (const path of ['number', 'function', 'function'])
    statuses.push((await fetch(`${await app.getUrl()}/${path}`)).status);
  console.log(JSON.stringify({ blocks, statuses }));
}

void main();
