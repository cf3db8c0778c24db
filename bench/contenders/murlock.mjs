import { NestFactory } from '@nestjs/core';
import { MurLock, MurLockModule } from 'murlock';
import { urlOf } from './connect.mjs';
import { openDecorated } from './nest-app.mjs';

export function open(address) {
  const module = MurLockModule.forRoot({
    redisOptions: { url: urlOf(address) },
    blocking: true,
    wait: 25,
    maxAttempts: Infinity,
    logLevel: 'error',
  });
  return openDecorated({ NestFactory, module, decorator: MurLock(30_000, 'name') });
}
