import { afterEach } from '@jest/globals';
import type { RedissonClient, RedissonOptions } from 'nestjs-redisson';
import { FakeRedissonClient } from 'nestjs-redisson/testing';
import { MemoryStore } from '../../lib/testing/memory-store.js';
import type { useRedis } from '../support/use-redis.js';
import type { Kind } from './kinds.js';

/** What the contract needs of a place where clients meet. */
export interface Backend {
  backend: string;
  /** What this test's clients have logged. */
  logs: string[];
  client(options?: RedissonOptions): RedissonClient;
  /** Takes a hold away without telling its holder. */
  evict(kind: Kind, name: string): Promise<unknown>;
  keys(): Promise<string[]>;
}

function useDouble(): Backend {
  const clients: RedissonClient[] = [];
  const logs: string[] = [];
  const log = (line: string) => void logs.push(line);
  let store = new MemoryStore(true);
  afterEach(async () => {
    await Promise.all(clients.splice(0).map((client) => client.close()));
    store = new MemoryStore(true);
    logs.length = 0;
  });
  return {
    backend: 'the test double',
    logs,
    client(options) {
      const usual = { lockWatchdogTimeout: '30s', logger: { warn: log, error: log } };
      clients.push(new FakeRedissonClient({ ...usual, ...options }, store));
      return clients.at(-1)!;
    },
    evict: async (kind, name) => [name, ...kind.leaseKeys(name)].flatMap((each) => store.evict(each)),
    keys: async () => store.held.map(({ resource }) => resource.key),
  };
}

/** Redis, and the test double unless the run is for one topology. */
export function useBackends(redis: ReturnType<typeof useRedis>): Backend[] {
  const real: Backend = {
    backend: 'Redis',
    logs: redis.logs,
    client: (options) => redis.client(options),
    evict: (kind, name) => Promise.all(kind.leaseKeys(name).map((key) => redis.admin.del(key))),
    keys: () => redis.keys(),
  };
  return process.env.TEST_TOPOLOGY ? [real] : [real, useDouble()];
}

/** Each kind on each backend, for `describe.each`. */
export function across<K extends Kind>(backends: Backend[], kinds: K[]) {
  return backends.flatMap((on) => kinds.map((kind) => [kind.kind, on.backend, kind, on] as const));
}
