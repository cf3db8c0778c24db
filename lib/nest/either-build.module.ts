import { Global, Module, type Provider } from '@nestjs/common';
import { RedissonClient } from '../client.js';
import { RedissonHealthIndicator } from './redisson.health.js';
import { sharedByBuilds } from '../core/shared-by-builds.js';
import { DEFAULT_CLIENT, HEALTH_INDICATOR } from './tokens.js';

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
export class EitherBuildModule {}
