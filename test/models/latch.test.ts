/* oxlint-disable jest/no-conditional-expect -- each random operation has its own expectation */
import { expect, test } from '@jest/globals';
import { useBackends } from '../contract/backends.js';
import { useRedis } from '../support/use-redis.js';
import { checkSequences, stepOf } from './check.js';

const redis = useRedis();
const backends = useBackends(redis);

test.each(backends)(
  'on $backend, the latch is a count, and a waiter passes exactly when it has been zero',
  async (on) => {
    const clients = [on.client(), on.client()];
    const step = stepOf(['set', 'set', 'countDown', 'countDown', 'await', 'await', 'delete'], 0, 3);

    await checkSequences(step, async (steps) => {
      const name = redis.name();
      const waits: Promise<boolean>[] = [];
      let count = 0;
      /** How many of the waits, from the first, may have ended. */
      let freed = 0;

      for (const { operation, client, n } of steps) {
        const latch = clients[client]!.getCountDownLatch(name);
        if (operation === 'set') {
          expect(await latch.trySetCount(n)).toBe(count === 0);
          count ||= n;
        } else if (operation === 'await') {
          const position = waits.length;
          waits.push(latch.await({ waitTime: '10s' }).then((opened) => opened && position < freed));
          if (count === 0) freed = waits.length;
        } else {
          const existed = count > 0;
          count = operation === 'delete' ? 0 : Math.max(0, count - 1);
          if (count === 0) freed = waits.length;
          expect(await latch[operation]()).toBe(operation === 'delete' ? existed : undefined);
        }
        expect([await latch.getCount(), await latch.await({ waitTime: 0 })]).toEqual([count, count === 0]);
      }

      expect(await Promise.all(waits.slice(0, freed))).not.toContain(false);
      freed = waits.length;
      await clients[0]!.getCountDownLatch(name).delete();
      expect(await Promise.all(waits)).not.toContain(false);
    });
  },
);
