import {
  type BeforeApplicationShutdown,
  ConfigurableModuleBuilder,
  Inject,
  Logger,
  Module,
  type OnApplicationShutdown,
  type ConfigurableModuleAsyncOptions,
  type DynamicModule,
} from '@nestjs/common';
import { DiscoveryModule } from '@nestjs/core';
import { RedissonClient } from '../client.js';
import { checkObject } from '../core/arguments.js';
import type { RedissonOptions } from '../core/options.js';
import { CLIENT_EXPORTS, CLIENT_PROVIDERS } from './providers.js';

/** `useFactory`, or `useClass` or `useExisting` with a `createRedissonOptions()` method. */
export type RedissonAsyncOptions = ConfigurableModuleAsyncOptions<RedissonOptions, 'createRedissonOptions'>;

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } = new ConfigurableModuleBuilder<RedissonOptions>({
  // Nest prints the token when the module is imported bare.
  optionsInjectionToken: Symbol('the options of RedissonModule.forRoot()'),
})
  .setFactoryMethodName('createRedissonOptions')
  .build();

async function connect(options: RedissonOptions): Promise<RedissonClient> {
  checkObject(options, 'The Redisson configuration');
  const client = new RedissonClient({ ...options, logger: options.logger ?? new Logger('Redisson') });
  try {
    await client.connect();
  } catch (error) {
    await client.close();
    throw error;
  }
  return client;
}

/** Provides `RedissonClient` to the whole app and makes the decorators work. Import it once. */
@Module({
  imports: [DiscoveryModule],
  providers: [
    { provide: RedissonClient, inject: [MODULE_OPTIONS_TOKEN], useFactory: connect },
    ...CLIENT_PROVIDERS,
  ],
  exports: CLIENT_EXPORTS,
})
export class RedissonModule implements BeforeApplicationShutdown, OnApplicationShutdown {
  readonly #client: RedissonClient;

  constructor(@Inject(RedissonClient) client: RedissonClient) {
    this.#client = client;
  }

  static forRoot(options: RedissonOptions = {}): DynamicModule {
    // A factory, so that Nest neither hashes nor prints the options.
    return this.forRootAsync({ useFactory: () => options });
  }

  static forRootAsync(options: RedissonAsyncOptions): DynamicModule {
    return { ...ConfigurableModuleClass.registerAsync(options), module: RedissonModule, global: true };
  }

  /** After every `onModuleDestroy`, and before the HTTP server waits for requests that wait for locks. */
  beforeApplicationShutdown(): Promise<void> {
    return RedissonClient.runtimeOf(this.#client).drain();
  }

  onApplicationShutdown(): Promise<void> {
    return this.#client.close();
  }
}
