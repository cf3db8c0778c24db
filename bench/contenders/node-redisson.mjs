import { setMaxListeners } from 'node:events';
import { Redisson } from 'node-redisson';

// It adds a listener for each waiter, and printing Node's warnings about that would cost it time.
setMaxListeners(0);

export async function open(address, { lease = 30_000 }) {
  const redisson = new Redisson({ redis: { options: address }, lockWatchdogTimeout: BigInt(lease) });
  await redisson.redis.ping();
  return {
    async withLock(name, body) {
      const lock = redisson.getLock(name);
      await lock.lock();
      try {
        return await body();
      } finally {
        await lock.unlock();
      }
    },
    keyOf: (name) => name,
  };
}
