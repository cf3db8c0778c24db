import { Global, Inject, Module, type OnApplicationShutdown } from '@nestjs/common';
import { DiscoveryModule } from '@nestjs/core';
import { RedissonClient } from '../client.js';
import { BINDING } from '../nest/binding.js';
import { REDIS_CONNECTION } from '../nest/decorators/inject-redis.decorator.js';
import { APP_SETTINGS, type AppSettings, DECORATOR_PROVIDERS } from '../nest/providers.js';
import { RedissonHealthIndicator } from '../nest/redisson.health.js';
import { FakeRedissonClient } from './fake-client.js';

/** Stands in for `RedissonModule.forRoot()`. Its `RedissonClient` is a `FakeRedissonClient`, under both tokens. */
@Global()
@Module({
  imports: [DiscoveryModule],
  providers: [
    { provide: FakeRedissonClient, useFactory: () => new FakeRedissonClient() },
    { provide: RedissonClient, useExisting: FakeRedissonClient },
    {
      provide: REDIS_CONNECTION,
      inject: [RedissonClient],
      useFactory: (client: RedissonClient) => client.redis,
    },
    {
      provide: APP_SETTINGS,
      inject: [RedissonClient],
      useFactory: (client: RedissonClient): AppSettings => {
        const { settings, log } = RedissonClient.runtimeOf(client);
        return { settings, log };
      },
    },
    RedissonHealthIndicator,
    ...DECORATOR_PROVIDERS,
  ],
  exports: [FakeRedissonClient, RedissonClient, REDIS_CONNECTION, BINDING, RedissonHealthIndicator],
})
export class RedissonTestingModule implements OnApplicationShutdown {
  readonly #client: RedissonClient;

  constructor(@Inject(RedissonClient) client: RedissonClient) {
    this.#client = client;
  }

  onApplicationShutdown(): Promise<void> {
    return this.#client.close();
  }
}
