// One replica of a shop with a queue worker. It prints a line at each step that a test waits for.
import { subscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { BullModule, Processor, WorkerHost } from '@nestjs/bullmq';
import { Controller, Get, Inject, Injectable, Module, Param, Post, UseGuards } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Queue } from 'bullmq';
import {
  Cached,
  type CallEvent,
  currentHold,
  InjectRedis,
  Locked,
  RedissonClient,
  RedissonModule,
} from 'nestjs-redisson';

const { port, adapter, jobs = 0, redissonFirst = false, options } = JSON.parse(process.argv[2]!);
const connection = { host: '127.0.0.1', port };

@Injectable()
class Settings {
  readonly options = { redis: connection, ...options };

  @Locked('settings')
  async reload() {}
}

@Module({ providers: [Settings], exports: [Settings] })
class SettingsModule {}

@Injectable()
class Prices {
  @Cached('#{0}', { cache: 'prices', ttl: '1m', client: 'cache' })
  async of(item: number) {
    return item;
  }
}

@Processor('orders', { concurrency: 4 })
class OrderProcessor extends WorkerHost {
  @InjectRedis() redis;
  @Inject(Prices) prices!: Prices;

  @Locked('stock')
  async process(job: { data: number }) {
    const sold = Number(await this.redis.get('sold'));
    await this.prices.of(job.data);
    await sleep(5);
    await this.redis.set('sold', sold + 1);
  }
}

@Injectable()
class Limit {
  @Inject(RedissonClient) client!: RedissonClient;

  async canActivate() {
    await this.client.getRateLimiter('limit', { rate: 1, per: '1h' }).acquire({ waitTime: 0 });
    return true;
  }
}

@Controller()
class Shop {
  @InjectRedis() redis;

  /** Reaches its lock only once the server has stopped listening. */
  @Get('late')
  async late() {
    console.log('charged');
    while (server.listening) await sleep(10);
    return this.buy('late');
  }

  @Post('buy/:item')
  @Locked('#{0}')
  async buy(@Param('item') item: string) {
    await this.redis.incr('bought');
    return `bought ${item}`;
  }

  @Get('stuck')
  @Locked('stuck')
  async stuck() {
    console.log('stuck');
    await once(currentHold()!.signal, 'abort');
  }

  @Get('limited')
  @UseGuards(Limit)
  limited() {}
}

const redisson = [
  RedissonModule.forRootAsync({
    imports: [SettingsModule],
    inject: [Settings],
    useFactory: (settings: Settings) => settings.options,
  }),
  RedissonModule.forRoot({ name: 'cache', redis: { ...connection, db: 1 } }),
];
const bull = [BullModule.forRoot({ connection }), BullModule.registerQueue({ name: 'orders' })];

@Module({
  imports: redissonFirst ? [...redisson, ...bull] : [...bull, ...redisson],
  controllers: [Shop],
  providers: [Prices, OrderProcessor],
})
class AppModule {}

let server;

async function main() {
  for (const step of ['wait', 'refused'])
    subscribe(`nestjs-redisson:${step}`, (event) => console.log(step, (event as CallEvent).name));
  const http = adapter === 'Fastify' ? new FastifyAdapter() : new ExpressAdapter();
  const app = await NestFactory.create(AppModule, http, { logger: ['error'] });
  app.enableShutdownHooks();
  server = await app.listen(0, '127.0.0.1');
  const queue = new Queue('orders', { connection });
  if (jobs > 0) await queue.addBulk(Array.from({ length: jobs }, (_, data) => ({ name: 'order', data })));
  await queue.close();
  console.log(`listening ${await app.getUrl()}`);
}

void main();
