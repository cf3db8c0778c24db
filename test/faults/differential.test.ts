// Whatever plain ioredis connects to or recovers from with the same options, this library must too.
import { afterEach, describe, expect, test } from '@jest/globals';
import { Cluster, Redis } from 'ioredis';
import type { RedissonClient } from 'nestjs-redisson';
import { HOST, info, quiet } from '../support/nodes.js';
import { startProxy } from '../support/proxy.js';
import { startCluster } from '../support/topologies.js';
import type { ClientOptions } from '../support/topologies/topology.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

/** One in each shard of three. */
const NAMES = ['a', 'b', 'c'];

const endings: (() => unknown)[] = [];
afterEach(async () => {
  for (const end of endings.splice(0).reverse()) await end();
});

/** Gives both the same options, and returns the check that both can write now. */
function both(env: { client(options: ClientOptions): RedissonClient }, options: ClientOptions) {
  const { url, redis = {}, cluster } = options;
  const plain = quiet(
    cluster
      ? new Cluster(structuredClone(cluster.nodes), cluster.options)
      : url
        ? new Redis(url, redis as object)
        : new Redis(redis as object),
  );
  const client = env.client({ lockWatchdogTimeout: '3s', ...options });
  endings.push(
    () => plain.disconnect(),
    () => client.close(),
  );
  const works = (what: string, write: (name: string) => Promise<unknown>) =>
    until(() => Promise.all(NAMES.map(write)), { what, timeout: 30_000 });
  return () =>
    Promise.all([
      works('ioredis', (name) => plain.incr(`plain:{${name}}`)),
      works('the library', (name) => client.getLock(name).withLock(() => {})),
    ]);
}

describe('with one endpoint', () => {
  const env = useRedis('standalone', { replicas: 1 });

  test('the server restarts', async () => {
    const bothWork = both(env, env.options);
    await bothWork();
    await env.topology.restart();
    expect(await bothWork()).toHaveLength(2);
  });

  test('its name comes to lead to the promoted replica, and the old master stays up', async () => {
    const master = await env.topology.masterOf('');
    const [replica] = await env.topology.replicasOf(master);
    const endpoint = await env.proxy();
    const reconnectOnError = (error: Error) => error.message.includes('READONLY');
    const bothWork = both(env, { url: endpoint.url, redis: { reconnectOnError } });
    await bothWork();
    await replica!.admin.replicaof('NO', 'ONE');
    await master.admin.replicaof(HOST, replica!.port);
    endings.push(() => master.admin.replicaof('NO', 'ONE'));
    endpoint.serverPort = replica!.port;
    await bothWork();
    expect(await info(master, 'role')).toBe('slave');
    await master.admin.replicaof('NO', 'ONE');
  });
});

describe('with a cluster', () => {
  const password = 'secret';
  const env = useRedis('cluster', { replicas: 0, password });
  const options = { redisOptions: { password } };
  const seeds = async () => (await env.topology.masters()).map(({ port }) => ({ host: HOST, port }));

  test('every node comes back at a new address behind the same seed', async () => {
    const old = await startCluster({ replicas: 0, password });
    const seed = await startProxy((await old.masterOf('a')).port);
    endings.push(
      () => old.stop(),
      () => seed.stop(),
    );
    const bothWork = both(env, { cluster: { nodes: [{ host: HOST, port: seed.port }], options } });
    await bothWork();
    await old.stop();
    seed.serverPort = (await seeds())[0]!.port;
    await bothWork();
    expect(await env.keys('plain:*')).toHaveLength(NAMES.length);
  });

  test('the seed goes for good, and then a slot moves', async () => {
    const seed = await startProxy((await seeds())[0]!.port);
    const bothWork = both(env, { cluster: { nodes: [{ host: HOST, port: seed.port }], options } });
    await bothWork().finally(() => seed.stop());
    await env.topology.moveSlot('a');
    expect(await bothWork()).toHaveLength(2);
  });

  test('the seeds are URLs that carry the password', async () => {
    const nodes = (await seeds()).map(({ port }) => `redis://:${password}@${HOST}:${port}`);
    expect(await both(env, { cluster: { nodes } })()).toHaveLength(2);
  });

  test('a custom dnsLookup finds the seed', async () => {
    const dnsLookup = (_, found) => found(null, HOST);
    const nodes = [{ host: 'seed.invalid', port: (await seeds())[0]!.port }];
    expect(await both(env, { cluster: { nodes, options: { ...options, dnsLookup } } })()).toHaveLength(2);
  });
});

describe('with a cluster behind natMap', () => {
  const env = useRedis('cluster', { replicas: 0, shards: 1 });

  test('ASK names an IPv6 address', async () => {
    const { port } = await env.topology.masterOf('a');
    const [first, second] = [await startProxy(port), await startProxy(port)];
    endings.push(() => Promise.all([first.stop(), second.stop()]));
    const natMap = (address: string) => ({
      host: HOST,
      port: address === '::1:7000' ? second.port : first.port,
    });
    const bothWork = both(env, {
      cluster: { nodes: [{ host: HOST, port: first.port }], options: { natMap } },
    });
    for (const command of ['incr', 'lock.acquire']) void first.failNext(command, 'ASK 15495 ::1:7000');
    await bothWork();
    expect([second.count('incr') > 0, second.count('lock.acquire') > 0]).toEqual([true, true]);
  });
});

describe('with sentinels', () => {
  const env = useRedis('sentinel');
  const withRedis = (more: object) => ({ redis: { ...env.options.redis, ...more } });

  test('the first is silent', async () => {
    const { pid } = env.topology.sentinels[0]!;
    process.kill(pid, 'SIGSTOP');
    endings.push(() => process.kill(pid, 'SIGCONT'));
    await env.client().connect();
    expect(await both(env, withRedis({ sentinelCommandTimeout: 500 }))()).toHaveLength(2);
  });

  test('their user may only ask for the address, which takes replicaSync: false', async () => {
    for (const { admin } of env.topology.sentinels)
      await admin.call('ACL', 'SETUSER', 'app', 'on', '>secret', '+sentinel|get-master-addr-by-name');
    const access = { sentinelUsername: 'app', sentinelPassword: 'secret', updateSentinels: false };
    const refusal = /\+sentinel\|master.*replicaSync to false/;
    await expect(env.client(withRedis(access)).connect()).rejects.toThrow(refusal);
    await expect(env.client(withRedis(access)).getLock('a').lock()).rejects.toThrow(refusal);
    expect(await both(env, { ...withRedis(access), replicaSync: false })()).toHaveLength(2);
  });
});

describe('with one of three sentinels listed', () => {
  const env = useRedis('sentinel', { failureTimeout: 1500 });

  test('it dies, and then the master does', async () => {
    const listed = env.topology.sentinels[0]!;
    const sentinels = [{ host: HOST, port: listed.port }];
    const bothWork = both(env, { redis: { ...env.options.redis, sentinels } });
    await bothWork();
    await listed.stop();
    await env.topology.killMaster();
    expect(await bothWork()).toHaveLength(2);
  }, 90_000);
});
