// A master and its replica behind one address, which a failover moves without closing any connection.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import type { RedissonClient } from 'nestjs-redisson';
import { ENDLESS, keepNear, nearOptions } from '../cache/near-support.js';
import { HOST, info, type Node, replicated } from '../support/nodes.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { callEverything, everyCall, holdKinds } from './primitives.js';

const unconfirmed = { code: 'REDIS_UNAVAILABLE', detail: expect.stringMatching(/replica/) };
const WITHOUT_INFO = { username: 'app', password: 'secret', rules: ['~*', '&*', '+@all', '-@dangerous'] };

const subscribersAt = async ({ admin }: Node) =>
  String(await admin.client('LIST', 'TYPE', 'PUBSUB')).match(/^id=/gm)?.length ?? 0;
const callsOf = async (node: Node, command: string) =>
  Number(new RegExp(`cmdstat_${command}:calls=(\\d+)`).exec(await node.admin.info('commandstats'))?.[1] ?? 0);

async function whileFrozen(node: Node, work: () => Promise<unknown>): Promise<void> {
  process.kill(node.pid, 'SIGSTOP');
  await work().finally(() => process.kill(node.pid, 'SIGCONT'));
}

describe('a server without a replica', () => {
  const env = useRedis('endpoint', { replicas: 0 });

  test('is sent no WAIT, and takes grants and releases on one connection', async () => {
    const master = await env.topology.masterOf('');
    await env.admin.ping();
    await master.admin.config('RESETSTAT');
    const client = env.client();
    for (const { kind, open } of holdKinds) await open(client, kind).withLock(() => {});
    expect([await callsOf(master, 'wait'), await info(master, 'total_connections_received')]).toEqual([
      0,
      '1',
    ]);
  });

  test('waits for a replica that attaches later, from the next grant on', async () => {
    const clients = holdKinds.map(() => env.client());
    for (const client of clients) await client.getLock('warm-up').withLock(() => {});
    await whileFrozen(await env.topology.addReplica(), () =>
      Promise.all(
        holdKinds.map(({ kind, open }, index) =>
          expect(open(clients[index]!, kind).lock({ waitTime: 300 })).rejects.toMatchObject(unconfirmed),
        ),
      ),
    );
    expect(await callEverything(clients[0]!, 'name')).toEqual(everyCall('ok'));
    expect(env.logs).toEqual([]);
  });
});

describe('a user who may not run INFO', () => {
  const env = useRedis('endpoint', { replicas: 0, user: WITHOUT_INFO });

  test('works without a replica, waits for one that attaches, and follows a failover', async () => {
    const early = env.client();
    expect(await callEverything(early, 'name')).toEqual(everyCall('ok'));
    const [master, replica] = [await env.topology.masterOf(''), await env.topology.addReplica()];
    const late = env.client();
    await late.connect();
    // The running client looks for the replica in the background.
    await until(async () => {
      await master.admin.config('RESETSTAT');
      for (let round = 0; round < 3; round++) await early.getLock('warm-up').withLock(() => {});
      return (await callsOf(master, 'wait')) >= 3;
    });
    await whileFrozen(replica, async () => {
      for (const client of [early, late])
        await expect(client.getLock(env.name()).lock({ waitTime: 300 })).rejects.toMatchObject(unconfirmed);
    });

    const cache = late.getCache('products', { ttl: '1m' });
    await cache.getOrLoad('hat', () => 'old');
    await env.topology.failOver();
    await master.admin.replicaof(HOST, 1);
    await env.admin.flushall();
    await until(async () => (await cache.get('hat')) === undefined);
  });
});

describe('a server that refuses WAIT', () => {
  const env = useRedis('endpoint', { replicas: 0, withoutWait: true });
  const refusal = { code: 'REDIS_UNAVAILABLE', message: expect.stringMatching(/WAIT.*replicaSync to false/) };

  test('works until it has a replica, and then only with replicaSync: false', async () => {
    const running = env.client();
    await running.connect();
    expect(await callEverything(running, 'before')).toEqual(everyCall('ok'));

    await env.topology.addReplica();
    await expect(running.getLock('name').lock()).rejects.toMatchObject(refusal);
    await until(async () => (await env.admin.exists('name')) === 0);
    await expect(env.client().connect()).rejects.toMatchObject(refusal);

    const accepting = env.client({ replicaSync: false });
    await accepting.connect();
    expect(await callEverything(accepting, 'after')).toEqual(everyCall('ok'));
  });
});

describe('after a planned FAILOVER', () => {
  const env = useRedis('endpoint');

  /** The old master stays a replica, and hears nothing more from the new one. */
  async function failOverAndCutOff(work: () => Promise<unknown>): Promise<void> {
    const old = await env.topology.masterOf('');
    const next = await env.topology.failOver();
    await old.admin.replicaof(HOST, 1);
    try {
      await work();
    } finally {
      await old.admin.replicaof(HOST, next.port);
      await replicated(next, 1);
    }
  }

  test.each([
    ['all its connections stay open', () => {}],
    ['only its subscriber stays connected', (old: Node) => old.admin.client('KILL', 'TYPE', 'normal')],
  ])('a waiter subscribes at the new master if %s', async (_, disturb) => {
    const hold = await env.client().getLock('stock').lock();
    const waiting = env.client().getLock('stock').lock();
    const old = await env.topology.masterOf('');
    await until(async () => (await subscribersAt(old)) === 1);
    const next = await env.topology.failOver();
    await disturb(old);
    await until(async () => (await subscribersAt(old)) === 0 && (await subscribersAt(next)) === 1);
    await hold.release();
    expect((await waiting).held).toBe(true);
  });

  test('a near read is fresh after a flush and a write', async () => {
    const open = (client: RedissonClient) => client.getCache('products', nearOptions({ lease: 3000 }));
    const near = open(env.client());
    await keepNear(near, 'hat', 'old');
    const old = await env.topology.masterOf('');
    const next = await env.topology.failOver();
    await until(async () => {
      await near.getOrLoad('hat', () => 'old');
      return (await subscribersAt(old)) === 0 && (await subscribersAt(next)) === 1;
    });
    await keepNear(near, 'hat', 'old');
    await env.admin.flushall();
    await env
      .client()
      .getCache('products', nearOptions({ lease: ENDLESS }))
      .putAfter('hat', () => 'new');
    expect(await near.get('hat')).toBe('new');
  });

  test('a process that only reads leaves the old master', async () => {
    const cache = env.client().getCache('products', { ttl: '1m' });
    await cache.getOrLoad('hat', () => 'old');
    await failOverAndCutOff(async () => {
      await env.admin.flushall();
      await until(async () => (await cache.get('hat')) === undefined, { timeout: 5000 });
      expect(await cache.getOrLoad('hat', () => 'new')).toBe('new');
    });
  });

  test('client.redis reconnects to the new master', async () => {
    const { redis } = env.client();
    await redis.set('plain', 'old');
    await env.topology.failOver();
    await expect(redis.set('plain', 'new')).rejects.toThrow(/READONLY/);
    expect(await redis.set('plain', 'new')).toBe('OK');
  });
});

describe('when the replica is promoted and the old master goes on taking writes', () => {
  const env = useRedis('endpoint');

  test('a grant is held on the new master', async () => {
    const client = env.client();
    await client.getLock('warm-up').withLock(() => {});
    const old = await env.topology.masterOf('');
    await env.topology.promoteBeside();
    await until(async () => (await info(old, 'connected_slaves')) === '0');
    await client.getLock('stock').lock();
    expect(await env.client().getLock('stock').tryLock()).toBeNull();
  });
});

describe('when the address moves to a promoted replica while a client is idle', () => {
  const env = useRedis('endpoint');

  test('a client that has only been refused so far does not become a second holder', async () => {
    const [idle, old] = [env.client(), await env.topology.masterOf('')];
    const hold = await env.client().getLock('warm-up').lock();
    for (let round = 0; round < 2; round++) expect(await idle.getLock('warm-up').tryLock()).toBeNull();
    await hold.release();
    await env.topology.promoteBeside();
    await until(async () => (await info(old, 'connected_slaves')) === '0');
    await env.client().getLock('first').lock();
    expect(await idle.getLock('first').tryLock()).toBeNull();
  });

  test('nor does one that saw the replica leave before the address moved', async () => {
    const [idle, old] = [env.client(), await env.topology.masterOf('')];
    await env.topology.addReplica();
    await idle.getLock('warm-up').withLock(() => {});
    const next = await env.topology.promoteBeside();
    env.topology.address.serverPort = old.port;
    await until(async () => (await info(old, 'connected_slaves')) === '0');
    await idle.getLock('warm-up').withLock(() => {});
    // Longer than a count of the replicas is trusted.
    await sleep(1100);
    env.topology.address.serverPort = next.port;
    await env.client().getLock('second').lock();
    expect(await idle.getLock('second').tryLock()).toBeNull();
  });
});

describe.each(['cluster', 'url'])('a cluster that fails over behind the address in %s', (option) => {
  const env = useRedis('cluster', { shards: 1 });

  test('is followed', async () => {
    const old = await env.topology.masterOf('');
    const address = await startProxy(old.port);
    const at = { host: HOST, port: address.port };
    const server =
      option === 'url' ? { url: address.url } : { cluster: { nodes: [at], options: { natMap: () => at } } };
    // Without replicaSync, nothing but MOVED tells of the failover in time.
    const client = env.client({ ...server, replicaSync: false });
    try {
      const hold = await client.getLock('held').lock();
      await replicated(old, 1);
      address.serverPort = (await env.topology.failOver('')).port;
      expect(await callEverything(client, 'name')).toEqual(everyCall('ok'));
      await hold.release();
    } finally {
      await client.close();
      await address.stop();
    }
  });
});
