/* oxlint-disable jest/no-conditional-expect -- each random operation has its own expectation */
import { expect, test } from '@jest/globals';
import type { Hold } from 'nestjs-redisson';
import { useRedis } from '../support/use-redis.js';
import { checkSequences, HOUR, stepOf, takeOne } from './check.js';

const redis = useRedis();

interface Grant {
  hold: Hold;
  side: 'read' | 'write';
  hours: number;
  evicted: boolean;
}

test('the read/write lock is a list of readers or one writer, each with a lease', async () => {
  const clients = [redis.client(), redis.client()];
  const step = stepOf(['read', 'read', 'write', 'release', 'release', 'evict read', 'evict write'], 1, 6);

  await checkSequences(step, async (steps) => {
    const name = redis.name();
    const grants: Grant[] = [];
    const holders = (side?: string) =>
      grants.filter((grant) => !grant.evicted && (side === undefined || grant.side === side));

    for (const { operation, client, n } of steps) {
      const both = clients[client]!.getReadWriteLock(name);
      const lock = { read: both.readLock(), write: both.writeLock() };
      if (operation === 'read' || operation === 'write') {
        const hold = await lock[operation].tryLock({ leaseTime: n * HOUR });
        expect(hold !== null).toBe(holders(operation === 'read' ? 'write' : undefined).length === 0);
        if (hold) grants.push({ hold, side: operation, hours: n, evicted: false });
      } else if (operation === 'release') {
        const grant = takeOne(grants, n);
        const failure = await grant?.hold.release().catch((error: { code: string }) => error.code);
        expect(failure).toBe(grant?.evicted ? 'LOCK_LOST' : undefined);
      } else {
        const side = operation === 'evict read' ? 'read' : 'write';
        expect(await lock[side].forceUnlock()).toBe(holders(side).length > 0);
        for (const grant of holders(side)) grant.evicted = true;
      }

      const [reading, writing, ttl] = await Promise.all([
        lock.read.isLocked(),
        lock.write.isLocked(),
        lock.read.remainTimeToLive(),
      ]);
      expect({ reading, writing, hours: Math.round(ttl / HOUR) }).toEqual({
        reading: holders('read').length > 0,
        writing: holders('write').length > 0,
        hours: Math.max(0, ...holders().map((grant) => grant.hours)),
      });
    }
    await Promise.allSettled(grants.map((grant) => grant.hold.release()));
  });
});
