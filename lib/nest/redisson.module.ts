import type { Server } from 'node:http';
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
import { HttpAdapterHost } from '@nestjs/core';
import { RedissonClient } from '../client.js';
import { checkObject, invalid } from '../core/arguments.js';
import type { RedissonOptions } from '../options.js';
import { AppClients } from './app-clients.js';
import { clientModule } from './providers.js';
import { getRedissonToken } from './tokens.js';

/** `useFactory`, or `useClass` or `useExisting` with a `createRedissonOptions()` method. */
export type RedissonAsyncOptions = ConfigurableModuleAsyncOptions<
  RedissonOptions,
  'createRedissonOptions'
> & {
  /** Makes it a further client. Nest needs the name before any factory has run. */
  name?: string;
};

// Nest prints the token when the module is imported bare.
const OWN_CLIENT = Symbol('the client of RedissonModule.forRoot()');

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } = new ConfigurableModuleBuilder<RedissonOptions>({
  optionsInjectionToken: Symbol('the options of RedissonModule.forRoot()'),
})
  .setFactoryMethodName('createRedissonOptions')
  .build();

async function connect(name: string | undefined, options: RedissonOptions): Promise<RedissonClient> {
  checkObject(options, 'The Redisson configuration');
  if (options.name !== undefined && options.name !== name)
    throw invalid('name', 'given to forRootAsync() itself, beside useFactory or useClass', options.name);
  const logger = options.logger ?? new Logger(name === undefined ? 'Redisson' : `Redisson ${name}`);
  const client = new RedissonClient({ ...options, name, logger });
  try {
    await client.connect();
  } catch (error) {
    await client.close();
    throw error;
  }
  return client;
}

/** Provides a `RedissonClient` to the whole app and makes the decorators work. Import it once for each client. */
@Module({})
export class RedissonModule implements BeforeApplicationShutdown, OnApplicationShutdown {
  /** @internal */
  @Inject(AppClients) readonly clients!: AppClients;
  /** @internal */
  @Inject(HttpAdapterHost) readonly adapterHost!: HttpAdapterHost;

  constructor(@Inject(OWN_CLIENT) _client: RedissonClient) {}

  static forRoot(options: RedissonOptions = {}): DynamicModule {
    // A factory, so that Nest neither hashes nor prints the options.
    return this.forRootAsync({ name: options?.name, useFactory: () => options });
  }

  static forRootAsync(options: RedissonAsyncOptions): DynamicModule {
    const { name } = options;
    const { imports = [], providers = [] } = ConfigurableModuleClass.registerAsync(options);
    const token = getRedissonToken(name);
    const contents = clientModule(name, [
      ...providers,
      {
        provide: token,
        inject: [MODULE_OPTIONS_TOKEN],
        useFactory: (given: RedissonOptions) => connect(name, given),
      },
      { provide: OWN_CLIENT, useExisting: token },
    ]);
    return { ...contents, imports: [...imports, ...contents.imports], module: RedissonModule, global: true };
  }

  async beforeApplicationShutdown(): Promise<void> {
    await this.clients.windDown();
    // A closing server waits for the connection of each request in flight to time out, with Fastify for 72 s.
    const server = this.adapterHost.httpAdapter?.getHttpServer() as Server | undefined;
    if (server?.keepAliveTimeout !== undefined) server.keepAliveTimeout = 1;
  }

  /** Runs after every other module's hook, so that those can still use the client. */
  onApplicationShutdown(): Promise<void> {
    return this.clients.close();
  }
}
