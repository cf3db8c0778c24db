import { describe, expect, test } from '@jest/globals';
import type { Redis, RedisOptions } from 'ioredis';
import { HOST, info } from '../support/nodes.js';
import { GROUP, type SentinelTopology as Topology } from '../support/topologies/sentinel.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { promote } from './promote.js';
import { holdKinds } from './primitives.js';

const patient = { commandTimeout: '20s', shutdownTimeout: 0 };

async function withSentinels(topology: Topology, work: (sentinel: Redis, name: string) => Promise<unknown>) {
  await Promise.all(topology.sentinels.map(({ admin }) => work(admin, GROUP)));
}

describe.each([1, 2])('while Sentinel replaces a master that has %d replicas', (replicas) => {
  const env = useRedis('sentinel', { replicas });

  test('what old and new connections are granted is held on the new master', async () => {
    const clients = { old: env.client(patient), new: env.client(patient) };
    await clients.old.getLock('warm-up').withLock(() => {});
    const successor = env.client({ ...patient, url: (await promote(env.topology)).url });

    const heldTwice: string[] = [];
    const contests = Object.entries(clients).flatMap(([age, client]) =>
      holdKinds.map(async ({ kind, open, rival }) => {
        const name = `${kind} of the ${age} connection`;
        await open(client, name).lock();
        if (await rival(successor, name).tryLock()) heldTwice.push(name);
      }),
    );
    await Promise.all(contests);
    expect(heldTwice).toEqual([]);
  });
});

describe('when the promoted replica joined while the client was idle', () => {
  const env = useRedis('sentinel', { replicas: 1 });

  test('a grant is held on the new master', async () => {
    const [replica] = await env.topology.replicasOf(await env.topology.masterOf(''));
    await replica!.stop();
    await until(async () => (await info(await env.topology.masterOf(''), 'connected_slaves')) === '0');
    const client = env.client(patient);
    await client.getLock('warm-up').withLock(() => {});
    await env.topology.addReplica();
    const successor = env.client({ ...patient, url: (await promote(env.topology)).url });

    await client.getLock('stock').lock();
    expect(await successor.getLock('stock').tryLock()).toBeNull();
  });
});

describe('when the client misses the announcement of the switch', () => {
  const env = useRedis('sentinel', { replicas: 1 });

  test('a grant is held on the new master', async () => {
    // The default commandTimeout: sentinels may take ten seconds to learn the new master's run id.
    const client = env.client({ shutdownTimeout: 0 });
    await client.getLock('warm-up').withLock(() => {});
    const successor = env.client({ ...patient, url: (await promote(env.topology)).url });
    await withSentinels(env.topology, (sentinel, name) =>
      until(async () => {
        await sentinel.call('CLIENT', 'KILL', 'TYPE', 'pubsub');
        return !String(await sentinel.call('SENTINEL', 'MASTER', name)).includes('failover_in_progress');
      }),
    );

    await client.getLock('stock').lock();
    expect(await successor.getLock('stock').tryLock()).toBeNull();
  });
});

const untilSentinelSees = (topology: Topology, holds: (view: string) => boolean) =>
  withSentinels(topology, (sentinel, name) =>
    until(async () => holds(String(await sentinel.call('SENTINEL', 'MASTER', name)))),
  );

/** Fails over, and gives options with which a client's first connection still goes to the old master. */
async function switchMasters(topology: Topology) {
  const old = await topology.masterOf('');
  const next = await promote(topology);
  await untilSentinelSees(topology, (view) => view.includes(`,port,${next.port},`));
  const staleAnswers = [{ host: HOST, port: old.port }];
  const natMap = (address: string) => (address.endsWith(`:${next.port}`) && staleAnswers.pop()) || null;
  return { next, staleAnswers, redis: { ...(topology.options.redis as RedisOptions), natMap } };
}

describe('when a connection was sent to the old master just before the switch', () => {
  const env = useRedis('sentinel', { replicas: 1 });

  test('a grant is held on the new master', async () => {
    const { next, staleAnswers, redis } = await switchMasters(env.topology);
    await env
      .client({ ...patient, redis })
      .getLock('stock')
      .lock();
    expect(staleAnswers).toEqual([]);
    expect(
      await env
        .client({ ...patient, url: next.url })
        .getLock('stock')
        .tryLock(),
    ).toBeNull();
  });
});

describe('when the new master is down', () => {
  const env = useRedis('sentinel', { replicas: 1 });

  test('the old one grants nothing', async () => {
    const { next, staleAnswers, redis } = await switchMasters(env.topology);
    // It must notice before it demotes the old master, and must not reach the quorum to fail back.
    await withSentinels(env.topology, (sentinel, name) =>
      sentinel.call('SENTINEL', 'SET', name, 'quorum', 4, 'down-after-milliseconds', 500),
    );
    await next.stop();
    await untilSentinelSees(env.topology, (view) => view.includes('s_down'));

    const client = env.client({ commandTimeout: '3s', shutdownTimeout: 0, redis });
    await expect(client.getLock('stock').lock()).rejects.toMatchObject({ code: 'REDIS_UNAVAILABLE' });
    expect(staleAnswers).toEqual([]);
  });
});

describe('while a failover outlasts the lease', () => {
  // The second replica has to be moved too, and clients are told only after that.
  const env = useRedis('sentinel', { replicas: 2 });
  const LEASE = 900;

  test('renewals on the old master keep no hold alive beside a rival on the new one', async () => {
    const holder = env.client({ ...patient, lockWatchdogTimeout: LEASE });
    const holds = await Promise.all(holdKinds.map(({ kind, open }) => open(holder, kind).lock()));
    const successor = env.client({ ...patient, url: (await promote(env.topology)).url });

    const heldTwice: string[] = [];
    const contests = holdKinds.map(async ({ kind, rival }, index) => {
      const theirs = await rival(successor, kind).tryLock({ waitTime: 3 * LEASE });
      if (theirs && holds[index]!.held) heldTwice.push(kind);
    });
    await Promise.all(contests);
    expect(heldTwice).toEqual([]);
  });
});

describe('when the next master never got an unconfirmed acquisition', () => {
  const env = useRedis('standalone', { replicas: 1 });

  test('a semaphore is not given back a permit that it did not lose', async () => {
    const [replica] = await env.topology.replicasOf(await env.topology.masterOf(''));
    const client = env.client({ ...patient, replicaSync: { timeout: '20s' } });
    const semaphore = client.getSemaphore('stock');
    await semaphore.trySetPermits(5);
    process.kill(replica!.pid, 'SIGSTOP');
    try {
      const failure = semaphore.tryAcquire().catch((error: unknown) => error);
      const waiting = await until(async () =>
        /^id=(\d+) .* flags=b .* cmd=wait/m.exec(String(await env.admin.client('LIST'))),
      );
      // The data goes back to what the replica has, and then the WAIT times out.
      await env.admin.multi().flushall().set('stock', 5).exec();
      await env.admin.client('UNBLOCK', waiting[1]!);
      expect(await failure).toMatchObject({ code: 'REDIS_UNAVAILABLE' });
      await client.close();
      expect(await env.admin.get('stock')).toBe('5');
    } finally {
      process.kill(replica!.pid, 'SIGCONT');
    }
  });
});
