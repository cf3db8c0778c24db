import { afterEach, beforeEach, describe, expect, jest, test } from '@jest/globals';
import { replicated } from '../support/nodes.js';
import type { Node } from '../support/topologies.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { callEverything, everyCall, failureOf, holdKinds, PERMITS, untilFree } from './primitives.js';
import { timed } from './watch.js';

const unconfirmed = { code: 'REDIS_UNAVAILABLE', detail: expect.stringMatching(/replica/) };

describe('with one replica', () => {
  const env = useRedis('standalone', { replicas: 1 });
  let replica: Node;
  const freeze = () => process.kill(replica.pid, 'SIGSTOP');
  const thaw = () => process.kill(replica.pid, 'SIGCONT');

  beforeEach(async () => {
    const master = await env.topology.masterOf('');
    [replica] = (await env.topology.replicasOf(master)) as [Node];
    await replicated(master, 1);
  });
  afterEach(() => void thaw());

  describe.each(holdKinds)('the grant of a $kind', ({ open, rival }) => {
    test('counts only once the replica has it', async () => {
      const name = env.name();
      const client = env.client({ replicaSync: { timeout: '20s' }, commandTimeout: '30s' });
      freeze();
      const body = jest.fn(() => replica.admin.keys(`*${name}*`));
      const onReplica = open(client, name).withLock(body);
      await until(async () => (await env.admin.info('clients')).includes('blocked_clients:1'));
      expect(body).not.toHaveBeenCalled();
      thaw();
      expect(await onReplica).not.toEqual([]);
    });

    test('fails and is undone when the replica does not confirm it', async () => {
      const name = env.name();
      freeze();
      const client = env.client({ replicaSync: { timeout: 200 } });
      await expect(open(client, name).tryLock()).rejects.toMatchObject(unconfirmed);
      await untilFree(rival(env.client({ replicaSync: false }), name));
    });

    test('fails within waitTime, however long replicas may take', async () => {
      const name = env.name();
      freeze();
      const client = env.client({ replicaSync: { timeout: '20s' }, commandTimeout: '30s' });
      const { result, took } = await timed(() => failureOf(open(client, name).lock({ waitTime: 300 })));
      expect(result).toMatchObject(unconfirmed);
      expect(took).toBeLessThan(3000);
      await untilFree(rival(env.client({ replicaSync: false }), name));
    });
  });

  test('callers who queue behind an unconfirmed grant fail within their own waitTime too', async () => {
    const lock = env.client({ replicaSync: true }).getLock('queued');
    freeze();
    const queue = () => Array.from({ length: 10 }, () => failureOf(lock.lock({ waitTime: 200 })));
    const { result, took } = await timed(() => Promise.all(queue()));
    expect(result).toMatchObject(result.map(() => unconfirmed));
    expect(took).toBeLessThan(3000);
  });

  test('an unconfirmed semaphore permit is given back, and a refusal invents none', async () => {
    const client = env.client({ replicaSync: { timeout: 200 } });
    await client.getSemaphore('stock').trySetPermits(PERMITS);
    freeze();
    await expect(client.getSemaphore('stock').tryAcquire()).rejects.toMatchObject(unconfirmed);
    await expect(client.getSemaphore('stock').drainPermits()).rejects.toMatchObject(unconfirmed);
    expect(await client.getSemaphore('empty').tryAcquire()).toBe(false);
    await client.close();
    const counts = ['stock', 'empty'].map((name) => env.client().getSemaphore(name).availablePermits());
    expect(await Promise.all(counts)).toEqual([PERMITS, 0]);
  });

  test('an unconfirmed cache write does not touch the database', async () => {
    const cache = env
      .client({ replicaSync: { timeout: 200 }, waitTime: 500 })
      .getCache('products', { ttl: '1m' });
    const write = jest.fn();
    freeze();
    await expect(cache.evictAfter('key', write)).rejects.toMatchObject(unconfirmed);
    await expect(cache.evict('key')).rejects.toMatchObject(unconfirmed);
    expect(write).not.toHaveBeenCalled();
  });

  test('a WAIT that outlasts the lease holds up neither renewals nor releases', async () => {
    const lease = 2000;
    const client = env.client({
      replicaSync: { timeout: '20s' },
      commandTimeout: '30s',
      lockWatchdogTimeout: lease,
    });
    const holds = await Promise.all(holdKinds.map(({ kind, open }) => open(client, kind).lock()));
    freeze();
    const stuck = client.getLock('stuck').lock();
    const expiresAt = performance.now() + lease * 1.5;
    await until(() => performance.now() > expiresAt);
    await Promise.all(holds.map((hold) => hold.release()));
    expect(await env.admin.info('clients')).toContain('blocked_clients:1');
    thaw();
    expect((await stuck).held).toBe(true);
  });

  test('more replicas than there are cannot confirm', async () => {
    const client = env.client({ replicaSync: { replicas: 2, timeout: 500 } });
    await expect(client.getLock('name').lock()).rejects.toHaveProperty(
      'detail',
      expect.stringMatching(/of 2 replicas/),
    );
  });

  test('a standalone client waits for it unless told not to', async () => {
    freeze();
    await expect(env.client().getLock('default').lock({ waitTime: 300 })).rejects.toMatchObject(unconfirmed);
    expect(await callEverything(env.client({ replicaSync: false }), 'name')).toEqual(everyCall('ok'));
  });
});

describe('with no replica', () => {
  const env = useRedis('standalone');

  test('the default asks for none, and an explicit count still does', async () => {
    expect(await callEverything(env.client({ replicaSync: true }), 'name')).toEqual(everyCall('ok'));
    const strict = env.client({ replicaSync: { replicas: 1, timeout: 100 } });
    await expect(strict.getLock('name').lock()).rejects.toMatchObject(unconfirmed);
  });
});

describe.each(['sentinel', 'cluster'] as const)('on %s', (topology) => {
  const env = useRedis(topology);

  test('it is on by default, can be turned off, and stops asking for a replica that has died', async () => {
    const [replica] = await env.topology.replicasOf(await env.topology.masterOf('{name}'));
    const [client, unsynced] = [env.client(), env.client({ replicaSync: false })];
    await Promise.all([client.connect(), unsynced.connect()]);
    process.kill(replica!.pid, 'SIGSTOP');
    try {
      await expect(client.getLock('{name}1').lock({ waitTime: 1500 })).rejects.toMatchObject(unconfirmed);
      expect((await unsynced.getLock('{name}2').lock()).held).toBe(true);
    } finally {
      await replica!.stop();
    }
    await until(() => client.getLock(env.name('{name}')).lock());
  });
});
