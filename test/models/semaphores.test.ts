/* oxlint-disable jest/no-conditional-expect -- each random operation has its own expectation */
import { expect, test } from '@jest/globals';
import type { Hold } from 'nestjs-redisson';
import { useBackends } from '../contract/backends.js';
import { useRedis } from '../support/use-redis.js';
import { checkSequences, stepOf, takeOne } from './check.js';

const redis = useRedis();
const backends = useBackends(redis);

test.each(backends)('on $backend, the semaphore is a number that may be unset', async (on) => {
  const clients = [on.client(), on.client()];
  const step = stepOf(['set', 'take', 'take', 'release', 'release', 'reduce', 'drain', 'delete'], 0, 4);

  await checkSequences(step, async (steps) => {
    const name = redis.name();
    let count: number | undefined;

    for (const { operation, client, n } of steps) {
      const semaphore = clients[client]!.getSemaphore(name);
      const free = Math.max(0, count ?? 0);
      const add = (change: number) => void (count = change === 0 ? count : (count ?? 0) + change);
      switch (operation) {
        case 'set':
          expect(await semaphore.trySetPermits(n)).toBe(count === undefined);
          count ??= n;
          break;
        case 'take':
          expect(await semaphore.tryAcquire({ permits: n })).toBe(n <= free);
          if (n <= free) add(-n);
          break;
        case 'release':
          await semaphore.release(n);
          add(n);
          break;
        case 'reduce':
          await semaphore.addPermits(-n);
          add(-n);
          break;
        case 'drain':
          expect(await semaphore.drainPermits()).toBe(free);
          add(-free);
          break;
        case 'delete':
          expect(await semaphore.delete()).toBe(count !== undefined);
          count = undefined;
      }
      expect(await semaphore.availablePermits()).toBe(count ?? 0);
    }
  });
});

test('the expirable semaphore is a list of holds under a limit that each client brings', async () => {
  const clients = [redis.client(), redis.client()];
  const limits = [4, 7];

  await checkSequences(
    stepOf(['take', 'take', 'take', 'release', 'release', 'expire'], 1, 4),
    async (steps) => {
      const name = redis.name();
      const key = `nestjs-redisson:permits:{${name}}`;
      const grants: { hold: Hold; permits: number; member: string }[] = [];
      const expired: Hold[] = [];

      for (const { operation, client, n } of steps) {
        const limit = limits[client]!;
        const semaphore = clients[client]!.getPermitExpirableSemaphore(name, { permits: limit });
        const free = () => Math.max(0, limit - grants.reduce((sum, grant) => sum + grant.permits, 0));
        if (operation === 'take') {
          const hold = await semaphore.tryAcquire({ permits: n, leaseTime: '1h' });
          expect(hold !== null).toBe(n <= free());
          const members = await redis.admin.zrangebyscore(key, 0, '+inf');
          const member = members.find((each) => !grants.some((grant) => grant.member === each));
          if (hold) grants.push({ hold, permits: n, member: member! });
        } else if (operation === 'release') {
          await takeOne(grants, n)?.hold.release();
        } else if (grants.length > 0) {
          // Moving the expiry into the past stands for waiting out the lease.
          const { hold, member } = takeOne(grants, n)!;
          await redis.admin.zadd(key, 'XX', 1, member);
          expired.push(hold);
        }
        expect(await semaphore.availablePermits()).toBe(free());
      }

      for (const hold of expired) await expect(hold.release()).rejects.toMatchObject({ code: 'LOCK_LOST' });
      for (const { hold } of grants) await hold.release();
      expect(await redis.admin.exists(key)).toBe(0);
    },
  );
});
