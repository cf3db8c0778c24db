import { describe, expect, test } from '@jest/globals';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { putEverythingAtStake, SETTLED } from './stakes.js';

const TAG = '{stake}';
// Both outlast the few seconds without a master.
const LEASE = 12_000;
const patient = { lockWatchdogTimeout: LEASE, commandTimeout: '15s' };

describe.each(['sentinel', 'cluster'] as const)('on %s', (topology) => {
  describe.each([
    { event: 'a planned failover', fault: 'failOver' as const },
    { event: 'the death of the master', fault: 'killMaster' as const },
  ])('after $event', ({ fault }) => {
    const env = useRedis(topology, fault === 'killMaster' ? { failureTimeout: 1500 } : {});

    test('confirmed holds are renewed, waiters wake, tokens grow and the cache stays true', async () => {
      const [holder, other] = [env.client(patient), env.client(patient)];
      const token = () => other.getFencedLock(`${TAG}ledger`).withLock((hold) => hold.fencingToken);
      const cache = other.getCache('products', { ttl: '1m' });
      const master = await env.topology.masterOf(TAG);
      let key = 0;
      while ((await env.topology.masterOf(cache.redisKey(key))) !== master) key++;
      await cache.putAfter(key, () => 'old');
      await cache.evict(key);
      const tokenBefore = await token();
      const stakes = await putEverythingAtStake(TAG, holder, other);

      await env.topology[fault](TAG);

      expect(await stakes.lostAfter(LEASE)).toEqual([]);
      expect(await stakes.settle()).toEqual(SETTLED);
      expect(await token()).toBeGreaterThan(tokenBefore);
      expect(await cache.getOrLoad(key, () => 'new')).toBe('new');
    }, 90_000);
  });

  describe('while a failover is under way', () => {
    const env = useRedis(topology);

    test('contenders never overlap, and carry on afterwards', async () => {
      let [inside, overlaps, rounds, running] = [0, 0, 0, true];
      const failures = new Set<string>();
      const contend = async (client = env.client(patient)) => {
        while (running) {
          await client
            .getLock(`${TAG}counter`)
            .withLock(async () => {
              if (++inside > 1) overlaps++;
              await new Promise((resolve) => setTimeout(resolve, 5));
              inside--;
              rounds++;
            })
            .catch((error) => failures.add(error.code));
        }
      };
      const contenders = Promise.all([contend(), contend(), contend()]);
      try {
        await until(() => rounds > 10);
        await env.topology.failOver(TAG);
        const roundsBefore = rounds;
        await until(() => rounds > roundsBefore + 10);
      } finally {
        running = false;
        await contenders;
      }
      expect(overlaps).toBe(0);
      expect(['REDIS_UNAVAILABLE', 'LOCK_LOST']).toEqual(expect.arrayContaining([...failures]));
    }, 90_000);
  });
});
