import { describe, expect, test } from '@jest/globals';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { putEverythingAtStake, SETTLED } from './stakes.js';

const TAG = '{stake}';
const LEASE = 15_000;
const patient = { lockWatchdogTimeout: LEASE, commandTimeout: '20s' };

// Unlike a dead master, a frozen one keeps its sockets open, so nothing tells the client to look elsewhere.
describe.each(['sentinel', 'cluster'] as const)('on %s', (topology) => {
  const env = useRedis(topology, { failureTimeout: 1500 });

  test('holds are renewed and waiters wake after a frozen master has been replaced', async () => {
    const stakes = await putEverythingAtStake(TAG, env.client(patient), env.client(patient));
    const master = await env.topology.masterOf(TAG);
    const [replica] = await env.topology.replicasOf(master);
    process.kill(master.pid, 'SIGSTOP');
    try {
      await until(async () => (await replica!.admin.role())[0] === 'master');
      expect(await stakes.lostAfter(LEASE)).toEqual([]);
      expect(await stakes.settle()).toEqual(SETTLED);
    } finally {
      await master.stop();
    }
  }, 90_000);
});
