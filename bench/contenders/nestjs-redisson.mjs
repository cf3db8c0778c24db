import { RedissonClient } from '../../dist/esm/index.js';
import { RedissonThrottlerStorage } from '../../dist/esm/integrations/throttler/index.js';
import { urlOf } from './connect.mjs';

export async function open(address, { lease, near, client: options }) {
  const client = new RedissonClient({
    url: urlOf(address),
    ...options,
    ...(lease && { lockWatchdogTimeout: lease }),
  });
  await client.connect();
  return {
    withLock: (name, body) => client.getLock(name).withLock(body),
    withReadLock: (name, body) => client.getReadWriteLock(name).readLock().withLock(body),
    tryLock: (name, waitTime) => client.getLock(name).tryLock({ waitTime }),
    keyOf: (name) => name,
    limiter(name, rate, seconds) {
      const limiter = client.getRateLimiter(name, { rate, per: seconds * 1000 });
      return () => limiter.tryAcquire();
    },
    throttlerStorage: new RedissonThrottlerStorage(client),
    ping: () => client.ping(),
    cache(load, { name = 'products', ...settings } = {}) {
      const cache = client.getCache(name, { ttl: '1h', near, ...settings });
      const read = (key) => cache.getOrLoad(key, load);
      return {
        fill: read,
        read,
        readMany: (keys) =>
          cache.getOrLoadMany(
            keys,
            async (missing) => new Map(await Promise.all(missing.map(async (key) => [key, await load(key)]))),
          ),
        write: (key, value) => cache.putAfter(key, () => value),
        evict: (key) => cache.evict(key),
      };
    },
  };
}
