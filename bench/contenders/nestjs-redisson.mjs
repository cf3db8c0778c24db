import { RedissonClient } from '../../dist/esm/index.js';
import { RedissonThrottlerStorage } from '../../dist/esm/throttler/index.js';
import { urlOf } from './connect.mjs';

export async function open(address, { lease, client: options }) {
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
    cache(load) {
      const cache = client.getCache('products', { ttl: '1h' });
      return { fill: (key) => cache.getOrLoad(key, load), read: (key) => cache.getOrLoad(key, load) };
    },
  };
}
