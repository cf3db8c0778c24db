// A user's app. It is compiled and run outside the checkout, as ESM and as CommonJS.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Get, Injectable, Module, Param } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type { Redis } from 'ioredis';
import {
  Cached,
  currentHold,
  InjectRedis,
  Locked,
  RateLimited,
  RedissonClient,
  RedissonModule,
} from 'nestjs-redisson';
import { RedissonTestingModule } from 'nestjs-redisson/testing';
import { lastValueFrom, Observable, of } from 'rxjs';

@Injectable()
class Stock {
  loads = 0;

  constructor(@InjectRedis() readonly redis: Redis) {}

  @Locked((item: string) => `stock:${item}`)
  async add(item: string): Promise<void> {
    const count = Number(await this.redis.get(item));
    await sleep(1);
    await this.redis.set(item, count + 1);
  }

  @Locked('stream')
  stream(): Observable<string | undefined> {
    return of(currentHold()?.name);
  }

  @Cached('#{0}', { ttl: '1m' })
  async load(id: number): Promise<number> {
    this.loads++;
    return id;
  }
}

/** Nest injects nothing into what a factory makes. */
class Report {
  @Locked()
  async make(): Promise<string | undefined> {
    return currentHold()?.name;
  }
}

@Controller()
class Orders {
  @Get(':id')
  @RateLimited(2, { per: '1h', waitTime: 0 })
  @Locked('order:#{0}', { waitTime: 0 })
  async get(@Param('id') id: string): Promise<string> {
    return id;
  }
}

@Module({
  imports: [RedissonModule.forRoot({ url: process.argv[2]! })],
  controllers: [Orders],
  providers: [Stock, { provide: Report, useFactory: () => new Report() }],
})
class AppModule {
  constructor(private readonly redisson: RedissonClient) {}

  async onModuleDestroy(): Promise<void> {
    await this.redisson.getLock('last').withLock(() => console.log('guarded'));
  }
}

async function main(): Promise<void> {
  assert.equal(typeof RedissonTestingModule, 'function');
  const app = await NestFactory.create(AppModule, { logger: ['error'] });
  await app.listen(0, '127.0.0.1');
  const stock = app.get(Stock);

  await Promise.all(Array.from({ length: 20 }, () => stock.add('nails')));
  assert.equal(await stock.redis.get('nails'), '20');
  assert.equal(await lastValueFrom(stock.stream()), 'stream');
  assert.deepEqual([await stock.load(1), await stock.load(1), stock.loads], [1, 1, 1]);
  assert.equal(await app.get(Report).make(), 'Report');

  const url = await app.getUrl();
  const status = async (): Promise<number> => (await fetch(`${url}/7`)).status;
  const hold = await app.get(RedissonClient).getLock('order:7').lock();
  assert.equal(await status(), 409);
  await hold.release();
  assert.deepEqual([await status(), await status()], [200, 429]);

  await app.close();
}

void main();
