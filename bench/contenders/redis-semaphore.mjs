import { Mutex } from 'redis-semaphore';
import { connect } from './connect.mjs';

export async function open(address, { redis: redisOptions, retryInterval, lease }) {
  const redis = await connect(address, redisOptions);
  // By default a long wait fails and a lost lock ends the process. The workloads measure both instead.
  const options = { retryInterval, lockTimeout: lease, acquireTimeout: Infinity, onLockLost() {} };
  return {
    async withLock(name, body) {
      const mutex = new Mutex(redis, name, options);
      await mutex.acquire();
      try {
        return await body();
      } finally {
        await mutex.release();
      }
    },
    keyOf: (name) => `mutex:${name}`,
  };
}
