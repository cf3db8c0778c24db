import type { Provider } from '@nestjs/common';
import { APP_INTERCEPTOR, DiscoveryService, HttpAdapterHost } from '@nestjs/core';
import { RedissonClient } from '../client.js';
import type { Log } from '../core/log.js';
import type { Settings } from '../core/options.js';
import { AppBinding } from './app-binding.js';
import { BINDING } from './binding.js';
import { HttpErrorsInterceptor } from './http-errors.interceptor.js';

/** What the decorators and the HTTP mapping read besides the client. */
export interface AppSettings {
  readonly settings: Pick<Settings, 'waitTime' | 'mapHttpErrors'>;
  readonly log: Log;
}

export const APP_SETTINGS = Symbol('nestjs-redisson.settings');

/** Makes the decorators work, given providers of `RedissonClient` and `APP_SETTINGS`, and `DiscoveryModule`. */
export const DECORATOR_PROVIDERS: Provider[] = [
  {
    provide: BINDING,
    inject: [RedissonClient, DiscoveryService, APP_SETTINGS],
    useFactory: (client: RedissonClient, discovery: DiscoveryService, { settings, log }: AppSettings) =>
      new AppBinding(client, discovery, log, settings.waitTime),
  },
  {
    provide: APP_INTERCEPTOR,
    inject: [HttpAdapterHost, APP_SETTINGS],
    useFactory: (adapterHost: HttpAdapterHost, { settings, log }: AppSettings) =>
      new HttpErrorsInterceptor(adapterHost, log, settings.mapHttpErrors),
  },
];
