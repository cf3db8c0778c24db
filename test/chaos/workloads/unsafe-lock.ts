import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import type { Hold } from 'nestjs-redisson';
import { LEASE } from './workload.js';

/** Wrong on purpose, to show that the checker can fail: it never renews, and never doubts that it holds. */
export function unsafeLock(redis: Redis, name: string) {
  return {
    async withLock(body: (hold: Pick<Hold, 'held'>) => Promise<void>): Promise<void> {
      while ((await redis.set(name, 'taken', 'PX', LEASE, 'NX')) === null) await sleep(20);
      await body({ held: true });
      await redis.del(name);
    },
  };
}
