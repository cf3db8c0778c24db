// @nestjs/throttler is CommonJS, and Jest cannot let it load Nest 12. So it runs only in these processes.
import { Controller, Get, Module } from '@nestjs/common';
import { APP_GUARD, NestFactory } from '@nestjs/core';
import {
  ThrottlerGuard,
  ThrottlerModule,
  type ThrottlerOptions,
  ThrottlerStorageService,
} from '@nestjs/throttler';
import { type RateLimit, RedissonClient, RedissonModule, type RedissonOptions } from 'nestjs-redisson';
import { RedissonThrottlerStorage } from 'nestjs-redisson/throttler';
import type { JobContext } from '../support/spawn.js';

@Controller()
class Home {
  @Get()
  home() {
    return 'home';
  }
}

/** Resolves to the app's address. */
export async function serve(
  { emit }: JobContext,
  options: RedissonOptions,
  throttlers: ThrottlerOptions[],
  failOpen = false,
) {
  const log = (line: string) => emit('log', line);
  const useFactory = (client: RedissonClient) => ({
    throttlers,
    storage: new RedissonThrottlerStorage(client, { failOpen }),
  });
  @Module({
    imports: [
      RedissonModule.forRoot({ ...options, logger: { warn: log, error: log } }),
      ThrottlerModule.forRootAsync({ inject: [RedissonClient], useFactory }),
    ],
    controllers: [Home],
    providers: [{ provide: APP_GUARD, useClass: ThrottlerGuard }],
  })
  class App {}
  const app = await NestFactory.create(App, { logger: false });
  await app.listen(0, '127.0.0.1');
  return app.getUrl();
}

/** What the package's own storage answers to this hit, made after each of the pauses. */
export async function replay(
  _: JobContext,
  hit: Parameters<ThrottlerStorageService['increment']>,
  pauses: number[],
) {
  const storage = new ThrottlerStorageService();
  const answers = [];
  let time = 1e12;
  Date.now = () => time;
  for (const pause of pauses) {
    time += pause;
    answers.push(await storage.increment(...hit));
  }
  storage.onApplicationShutdown();
  return answers;
}

/** Resolves to the number of calls that were allowed. */
export async function rush({ client }: JobContext, calls: number, limits: RateLimit[]) {
  const answers = Array.from({ length: calls }, () => client.getMultiLimiter(...limits).consume());
  return (await Promise.all(answers)).filter(({ allowed }) => allowed).length;
}
