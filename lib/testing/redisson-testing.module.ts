import { type DynamicModule, Global, Inject, Module, type OnApplicationShutdown } from '@nestjs/common';
import { RedissonClient } from '../client.js';
import { AppClients } from '../nest/app-clients.js';
import { clientModule } from '../nest/providers.js';
import { getRedissonToken, onClientName } from '../nest/tokens.js';
import { FakeRedissonClient } from './fake-client.js';

const unnamed = clientModule(undefined, [
  { provide: FakeRedissonClient, useFactory: () => new FakeRedissonClient() },
  { provide: RedissonClient, useExisting: FakeRedissonClient },
]);

// Nest reads the imports when an app starts, after its classes have named their clients.
onClientName((name) => unnamed.imports.push(namedFake(name)));

function namedFake(name: string): DynamicModule {
  @Module({})
  class NamedFakeModule {}
  const fake = { provide: getRedissonToken(name), useFactory: () => new FakeRedissonClient({ name }) };
  return { ...clientModule(name, [fake]), module: NamedFakeModule, global: true };
}

/**
 * Stands in for every `RedissonModule.forRoot()`. Its `RedissonClient` is a `FakeRedissonClient`, under both
 * tokens. Each named client is a further one, under `getRedissonToken(name)`.
 */
@Global()
@Module({ ...unnamed, exports: [FakeRedissonClient, ...unnamed.exports] })
export class RedissonTestingModule implements OnApplicationShutdown {
  /** @internal */
  @Inject(AppClients) readonly clients!: AppClients;

  constructor(@Inject(RedissonClient) _client: RedissonClient) {}

  onApplicationShutdown(): Promise<void> {
    return this.clients.close();
  }
}
