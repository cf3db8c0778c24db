import type { InjectionToken, Provider } from '@nestjs/common';
import { APP_INTERCEPTOR, DiscoveryService, HttpAdapterHost } from '@nestjs/core';
import { RedissonClient } from '../client.js';
import { AppBinding } from './app-binding.js';
import { BINDING } from './binding.js';
import { REDIS_CONNECTION } from './decorators/inject-redis.decorator.js';
import { HttpErrorsInterceptor } from './http-errors.interceptor.js';
import { RedissonHealthIndicator } from './redisson.health.js';

/** All that is built on a provider of `RedissonClient`. The module must import `DiscoveryModule`. */
export const CLIENT_PROVIDERS: Provider[] = [
  {
    provide: REDIS_CONNECTION,
    inject: [RedissonClient],
    useFactory: (client: RedissonClient) => client.redis,
  },
  {
    provide: BINDING,
    inject: [RedissonClient, DiscoveryService],
    useFactory: (client: RedissonClient, discovery: DiscoveryService) => {
      const { settings, log } = RedissonClient.runtimeOf(client);
      return new AppBinding(client, discovery, log, settings.waitTime);
    },
  },
  {
    provide: APP_INTERCEPTOR,
    inject: [RedissonClient, HttpAdapterHost],
    useFactory: (client: RedissonClient, adapterHost: HttpAdapterHost) => {
      const { settings, log } = RedissonClient.runtimeOf(client);
      return new HttpErrorsInterceptor(adapterHost, log, settings.mapHttpErrors);
    },
  },
  RedissonHealthIndicator,
];

export const CLIENT_EXPORTS: InjectionToken[] = [
  RedissonClient,
  REDIS_CONNECTION,
  BINDING,
  RedissonHealthIndicator,
];
