import { randomUUID } from 'node:crypto';
import { afterAll, afterEach, beforeAll } from '@jest/globals';
import { RedissonClient } from 'nestjs-redisson';
import { type FaultProxy, startProxy } from './proxy.js';
import { spawnWorker, type Worker } from './spawn.js';
import { topologies, type TopologyName } from './topologies.js';
import type { ClientOptions, TopologyOptions } from './topologies/topology.js';

type Started<Name extends TopologyName> = Awaited<ReturnType<(typeof topologies)[Name]>>;

const SHUTDOWN_TIMEOUT = 200;
// The first start on a machine may have to fetch the server.
const START_TIMEOUT = 180_000;

/**
 * Gives a test file, or a describe block, servers of its own. After each test, what it made through the result
 * is closed and the data is flushed. The topology is the given one, else TEST_TOPOLOGY, else standalone.
 */
export function useRedis<Name extends TopologyName = TopologyName>(
  name?: Name,
  options: TopologyOptions = {},
) {
  const kind = name ?? ((process.env.TEST_TOPOLOGY || 'standalone') as Name);
  if (!(kind in topologies))
    throw new Error(`TEST_TOPOLOGY must be one of ${Object.keys(topologies).join(', ')}`);

  let topology: Started<Name>;
  const clients: RedissonClient[] = [];
  const workers: Worker[] = [];
  const proxies: FaultProxy[] = [];
  const logs: string[] = [];
  const log = (line: string) => void logs.push(line);

  /** A test that names its own server, such as a proxy or a borrowed client, gets no other. */
  function optionsWith(extra: ClientOptions): ClientOptions {
    const server = extra.client || extra.cluster || extra.url ? {} : topology.options;
    return { ...server, shutdownTimeout: SHUTDOWN_TIMEOUT, ...extra };
  }

  beforeAll(async () => {
    topology = (await topologies[kind](options)) as Started<Name>;
  }, START_TIMEOUT);

  afterEach(async () => {
    for (const proxy of proxies) proxy.heal();
    await Promise.all(workers.splice(0).map((worker) => worker.kill()));
    await Promise.all(clients.splice(0).map((client) => client.close()));
    await Promise.all(proxies.splice(0).map((proxy) => proxy.stop()));
    const masters = (await topology?.masters()) ?? [];
    await Promise.all(masters.filter((master) => master.alive).map((master) => master.admin.flushall()));
    logs.length = 0;
  });

  afterAll(() => topology?.stop());

  return {
    kind,
    /** What this test's clients have logged. */
    logs,
    get topology() {
      return topology;
    },
    get options() {
      return topology.options;
    },
    get admin() {
      return topology.admin as Started<Name>['admin'];
    },
    name: (prefix = 'name') => `${prefix}:${randomUUID().slice(0, 8)}`,
    keys: (pattern?: string) => topology.keys(pattern),

    client(extra: ClientOptions = {}): RedissonClient {
      const client = new RedissonClient({ logger: { warn: log, error: log }, ...optionsWith(extra) });
      clients.push(client);
      return client;
    },

    /** See spawnWorker. */
    async spawn(jobs: string, extra: ClientOptions = {}, execArgv?: string[]): Promise<Worker> {
      const worker = await spawnWorker(jobs, optionsWith(extra), execArgv);
      workers.push(worker);
      return worker;
    },

    /** A fault proxy to a standalone server, for `client({ url: proxy.url })`. */
    async proxy(): Promise<FaultProxy> {
      if (!('port' in topology)) throw new Error("A proxy needs useRedis('standalone')");
      const proxy = await startProxy(topology.port);
      proxies.push(proxy);
      return proxy;
    },
  };
}
