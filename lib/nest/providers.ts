import type { ModuleMetadata, Provider } from '@nestjs/common';
import { RedissonClient } from '../client.js';
import { AppClients } from './app-clients.js';
import { ClientBinding } from './client-binding.js';
import { EitherBuildModule } from './either-build.module.js';
import { RedissonCoreModule } from './redisson-core.module.js';
import { detachLazyModules } from './scopes/lazy-modules.js';
import { bindingToken, connectionToken, DEFAULT_CLIENT, getRedissonToken } from './tokens.js';

/** The contents of a global module for one client. `own` must provide it, as `getRedissonToken(name)`. */
export function clientModule(
  name: string | undefined,
  own: Provider[],
): Required<Pick<ModuleMetadata, 'imports' | 'providers' | 'exports'>> {
  const [client, binding] = [getRedissonToken(name), bindingToken(name)];
  const exported: Provider[] = [
    { provide: binding, inject: [AppClients], useFactory: (app: AppClients) => new ClientBinding(name, app) },
    { provide: connectionToken(name), inject: [client], useFactory: ({ redis }: RedissonClient) => redis },
    ...(name === undefined ? [{ provide: DEFAULT_CLIENT, useExisting: RedissonClient }] : []),
  ];
  const opener = {
    provide: Symbol('opens the binding'),
    inject: [AppClients, binding, client],
    useFactory: (app: AppClients, ...both: [ClientBinding, RedissonClient]) => app.open(...both),
  };
  return {
    imports: [RedissonCoreModule, ...(name === undefined ? [EitherBuildModule] : [])],
    providers: [...own, ...exported, opener, detachLazyModules],
    exports: [client, ...exported],
  };
}
