import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Cron, ScheduleModule } from '@nestjs/schedule';
import { OnOneInstance, RedissonModule, type RedissonOptions } from 'nestjs-redisson';
import type { JobContext } from '../support/worker.js';

function skewClock(skew: number) {
  const RealDate = Date;
  const now = () => RealDate.now() + skew;
  globalThis.Date = new Proxy(RealDate, {
    construct: (target, args) => Reflect.construct(target, args.length === 0 ? [now()] : args),
    get: (target, key) => (key === 'now' ? now : Reflect.get(target, key)),
  });
}

/** An app with a 5 ms job every second. `tick` and `ran` carry the second by this replica's clock. */
export async function replica({ emit, signalled }: JobContext, options: RedissonOptions, skew: number) {
  skewClock(skew);

  @Injectable()
  class Jobs {
    @Cron('* * * * * *')
    @OnOneInstance()
    async report() {
      emit('ran', Math.floor(Date.now() / 1000));
      await sleep(5);
    }

    @Cron('* * * * * *')
    tick() {
      emit('tick', Math.floor(Date.now() / 1000));
    }
  }

  @Module({ imports: [RedissonModule.forRoot(options), ScheduleModule.forRoot()], providers: [Jobs] })
  class App {}

  const app = await NestFactory.createApplicationContext(App, { logger: ['error'] });
  await signalled('shut down');
  await app.close();
}
