import { afterEach, describe, expect, test } from '@jest/globals';
import { Cluster, Redis } from 'ioredis';
import { quiet } from '../support/nodes.js';
import { useRedis } from '../support/use-redis.js';
import { callEverything, everyCall, PERMITS } from './primitives.js';
import { subscribed, waiting } from './watch.js';

const quirks = [
  { keyPrefix: 'theirs:' },
  { stringNumbers: true },
  { enableAutoPipelining: true },
  { lazyConnect: true },
  { enableOfflineQueue: false },
  { autoResendUnfulfilledCommands: false },
  { maxRetriesPerRequest: 0 },
  { protocol: 3, replyMapping: 'resp3' } as const,
];
const allQuirks = Object.assign({}, ...quirks);

const borrowed: (Redis | Cluster)[] = [];

function lend<T extends Redis | Cluster>(connection: T): T {
  borrowed.push(connection);
  quiet(connection);
  return connection;
}

afterEach(() => borrowed.splice(0).forEach((connection) => connection.disconnect()));

describe.each(['standalone', 'sentinel', 'cluster'] as const)('on %s', (topology) => {
  const env = useRedis(topology);

  function connect(options): Redis | Cluster {
    const { url, redis, cluster } = env.options;
    if (cluster) return lend(new Cluster(cluster.nodes, { ...options, redisOptions: options }));
    return lend(url ? new Redis(url, options) : new Redis({ ...redis, ...options }));
  }

  test.each([...quirks, allQuirks])(
    'a borrowed client with %j works, and meets our own clients',
    async (options) => {
      const client = env.client({ client: connect(options) });
      const own = env.client({ keyPrefix: options.keyPrefix });
      await client.connect();
      expect(await callEverything(client, 'name')).toEqual(everyCall('ok'));

      await own.getSemaphore('stock').trySetPermits(PERMITS);
      expect(await client.getSemaphore('stock').availablePermits()).toBe(PERMITS);

      const hold = await own.getFencedLock('shared').lock();
      const waiter = await waiting('shared', () => client.getFencedLock('shared').lock());
      const prefix = options.keyPrefix ?? '';
      await subscribed((await env.topology.masterOf(`${prefix}shared`)).admin, 'shared');
      await hold.release();
      expect((await waiter.outcome).fencingToken).toBeGreaterThan(hold.fencingToken);
      expect((await client.listLocks()).map(({ name }) => name)).toEqual(['shared']);
      expect((await env.keys()).filter((key) => !key.startsWith(prefix))).toEqual([]);
    },
  );

  test('a borrowed client is left open and as it was', async () => {
    const connection = connect({ keyPrefix: 'theirs:', stringNumbers: true });
    await connection.ping();
    const before = JSON.stringify(connection.options);
    const client = env.client({ client: connection });
    await client.getLock('name').withLock(() => {});
    await client.close();
    expect(JSON.stringify(connection.options)).toBe(before);
    expect(await connection.incr('counter')).toBe('1');
  });
});

describe('through a faulty link', () => {
  const env = useRedis('standalone');

  test.each([...quirks, allQuirks])('a borrowed client with %j counts a lost reply once', async (options) => {
    const proxy = await env.proxy();
    const semaphore = env.client({ client: lend(new Redis(proxy.url, options)) }).getSemaphore('stock');
    await semaphore.trySetPermits(PERMITS);
    await Promise.all([proxy.loseReply('semaphore.acquire'), semaphore.acquire()]);
    expect(await semaphore.availablePermits()).toBe(PERMITS - 1);
  });

  test('a blocking command on the borrowed client does not hold up renewals', async () => {
    const connection = lend(new Redis(env.topology.url));
    const hold = await env.client({ client: connection, lockWatchdogTimeout: 2000 }).getLock('name').lock();
    await connection.blpop('empty', 3);
    await expect(hold.release()).resolves.toBeUndefined();
  });
});
