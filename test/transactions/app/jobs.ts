// One replica of a Nest app, which carries out plans.
import { setTimeout as sleep } from 'node:timers/promises';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { RedissonClient, RedissonModule, type RedissonOptions } from 'nestjs-redisson';
import type { JobContext } from '../../support/spawn.js';
import { libraries, type LibraryName } from './libraries/index.js';
import type { Library, Setup, TransactionOptions } from './libraries/library.js';
import { FAILURE, type Step } from './plan.js';
import { defineShop, type Shop } from './shop.js';

let library: Library;
let shop: Shop;
let client: RedissonClient;

export async function boot({ emit }: JobContext, name: LibraryName, setup: Setup, options: RedissonOptions) {
  library = await libraries[name](setup);
  const Shop = defineShop(library);
  const log = (line: string) => emit('log', line);
  const redisson = RedissonModule.forRoot({ ...options, logger: { warn: log, error: log } });

  @Module({ imports: [redisson, ...library.imports], providers: [Shop] })
  class AppModule {}

  const app = await NestFactory.createApplicationContext(AppModule, {
    logger: ['error'],
    abortOnError: false,
  });
  shop = app.get(Shop);
  client = app.get(RedissonClient);
}

export async function perform(context: JobContext, ...steps: Step[]): Promise<unknown> {
  let result: unknown;
  for (const step of steps) result = await take(context, step);
  return result;
}

async function take(context: JobContext, step: Step): Promise<unknown> {
  switch (step.do) {
    case 'call':
      return Reflect.apply(shop[step.method], shop, step.args);
    case 'transaction':
      return inTransaction(step.options, () => perform(context, ...step.steps));
    case 'locked':
      return client.getLock(step.name).withLock(() => perform(context, ...step.steps));
    case 'attempt':
      return perform(context, ...step.steps).catch((error: Error) => {
        if (error.message !== FAILURE) throw error;
      });
    case 'together':
      return Promise.all(step.steps.map((each) => take(context, each)));
    case 'mark':
      return context.emit(step.name);
    case 'stop':
      context.emit(step.name);
      return context.signalled(step.name);
    case 'work':
      return sleep(step.millis);
    case 'fail':
      throw new Error(FAILURE);
  }
}

function inTransaction(options: TransactionOptions, work: () => Promise<unknown>): Promise<unknown> {
  class Caller {
    @library.Transactional(options)
    run(): Promise<unknown> {
      return work();
    }
  }
  return new Caller().run();
}
