import { Global, Module, type ModuleMetadata, type Provider } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { RedissonClient } from '../client.js';
import { sharedByBuilds } from '../core/shared-by-builds.js';
import { AppClients } from './app-clients.js';
import { ClientBinding } from './client-binding.js';
import { RedissonCoreModule } from './redisson-core.module.js';
import { RedissonHealthIndicator } from './redisson.health.js';
import {
  bindingToken,
  connectionToken,
  DEFAULT_CLIENT,
  getRedissonToken,
  HEALTH_INDICATOR,
} from './tokens.js';
import { detaching, type Method } from './wrapping.js';

const own: Provider[] = [
  { provide: RedissonClient, useExisting: DEFAULT_CLIENT },
  { provide: RedissonHealthIndicator, useExisting: HEALTH_INDICATOR },
];
/** Builds exchange their classes as they load. Nest reads the list later, when an app starts. */
const foreign: Provider[] = [];
const builds = sharedByBuilds('builds', (): { own: Provider[]; foreign: Provider[] }[] => []);
for (const other of builds) {
  other.foreign.push(...own);
  foreign.push(...other.own);
}
builds.push({ own, foreign });

/** Lets an app inject by the classes of the ESM or the CommonJS build, whichever its module came from. */
@Global()
@Module({ providers: foreign, exports: foreign })
class EitherBuildModule {}

/** The connections and timers that a lazy module opens serve every request, not the one that loaded it. */
const detachLazyModules: Provider = {
  provide: Symbol('detaches lazy modules'),
  inject: [LazyModuleLoader],
  useFactory: (loader: { load: Method }) => void (loader.load = detaching(loader.load)),
};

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
