import { Global, Inject, Module, type OnApplicationShutdown } from '@nestjs/common';
import { DiscoveryModule } from '@nestjs/core';
import { RedissonClient } from '../client.js';
import { CLIENT_EXPORTS, CLIENT_PROVIDERS } from '../nest/providers.js';
import { FakeRedissonClient } from './fake-client.js';

/** Stands in for `RedissonModule.forRoot()`. Its `RedissonClient` is a `FakeRedissonClient`, under both tokens. */
@Global()
@Module({
  imports: [DiscoveryModule],
  providers: [
    { provide: FakeRedissonClient, useFactory: () => new FakeRedissonClient() },
    { provide: RedissonClient, useExisting: FakeRedissonClient },
    ...CLIENT_PROVIDERS,
  ],
  exports: [FakeRedissonClient, ...CLIENT_EXPORTS],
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
