import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import { replicated } from '../support/nodes.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { holdKinds, untilFree } from './primitives.js';
import { promote } from './promote.js';

const user = { username: 'app', password: 'secret', rules: ['~*', '&*', '+@all', '-@dangerous'] };
const unsynced = { replicaSync: false, shutdownTimeout: 0 };

describe.each([1, 2])('a user without INFO, while a master with %d replicas is replaced', (replicas) => {
  const env = useRedis('sentinel', { replicas, user });
  const LEASE = 900;

  test('never shares a lock with a holder on the new master', async () => {
    // Without channels on the sentinels, no announcement can save it.
    for (const { admin } of env.topology.sentinels)
      await admin.call('ACL', 'SETUSER', 'default', '-subscribe');
    try {
      const client = env.client({ commandTimeout: '20s', shutdownTimeout: 0 });
      const holder = env.client({ commandTimeout: '20s', shutdownTimeout: 0, lockWatchdogTimeout: LEASE });
      await client.getLock('warm-up').withLock(() => {});
      const renewed = await until(() => holder.getLock('renewed').lock());
      const successor = env.client({ ...unsynced, url: (await promote(env.topology)).url });

      const heldTwice: string[] = [];
      const contests = holdKinds.map(async ({ kind, open, rival }) => {
        await open(client, kind).lock();
        if (await rival(successor, kind).tryLock()) heldTwice.push(kind);
      });
      if ((await successor.getLock('renewed').tryLock({ waitTime: 3 * LEASE })) && renewed.held)
        heldTwice.push('renewed');
      await Promise.all(contests);
      expect(heldTwice).toEqual([]);
    } finally {
      for (const { admin } of env.topology.sentinels)
        await admin.call('ACL', 'SETUSER', 'default', '+subscribe');
    }
  });
});

describe('a planned failover', () => {
  const env = useRedis('sentinel');

  test('blocks none of 20 busy names for long, and fails no call', async () => {
    const clients = [env.client(), env.client()];
    const rounds = Array.from({ length: 20 }, () => 0);
    let running = true;
    const loops = rounds.map(async (_, index) => {
      // Far below the lease, so a name that waits for an expiry fails.
      for (; running; rounds[index]!++)
        await clients[rounds[index]! % 2]!.getLock(`name:${index}`).withLock(() => sleep(20), {
          waitTime: '10s',
        });
    });
    const outcomes = Promise.allSettled(loops);
    try {
      await until(() => rounds.every((count) => count > 2));
      await promote(env.topology);
      const before = [...rounds];
      await until(() => rounds.every((count, index) => count > before[index]! + 20));
    } finally {
      running = false;
      expect((await outcomes).filter(({ status }) => status === 'rejected')).toEqual([]);
    }
  });
});

describe.each(['sentinel', 'cluster'] as const)('on %s, a master that dies', (topology) => {
  const env = useRedis(topology, { failureTimeout: 1500 });

  test('does not bring back the holds whose release only it had', async () => {
    const client = env.client({ lockWatchdogTimeout: '5m' });
    const master = await env.topology.masterOf('{tag}');
    const [replica] = await env.topology.replicasOf(master);
    const holds = await Promise.all(holdKinds.map(({ kind, open }) => open(client, `{tag}${kind}`).lock()));
    await replicated(master, 1);
    // The replica stays as it is: it is cut off, and its password is wrong when it comes back.
    await replica!.admin.config('SET', 'masteruser', 'nobody');
    await replica!.admin.config('SET', 'masterauth', 'wrong');
    await master.admin.client('KILL', 'TYPE', 'replica');
    await Promise.all(holds.map((hold) => hold.release()));
    expect(await replica!.admin.keys('{tag}lock')).toEqual(['{tag}lock']);

    await env.topology.killMaster('{tag}');
    const other = env.client();
    for (const { kind, rival } of holdKinds) await untilFree(rival(other, `{tag}${kind}`));
  }, 90_000);
});
