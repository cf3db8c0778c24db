import { Redis } from 'ioredis';
import { HOST, info, type Node, Nodes, quiet, replicated } from '../nodes.js';
import { until } from '../until.js';
import {
  DEFAULT_FAILURE_TIMEOUT,
  keysOf,
  type ReplicatedTopology,
  times,
  type TopologyOptions,
} from './topology.js';

const GROUP = 'main';

/** A master, its replicas and one sentinel, which is a quorum by itself. */
export async function startSentinel(options: TopologyOptions = {}): Promise<ReplicatedTopology> {
  const { replicas = 1, failureTimeout = DEFAULT_FAILURE_TIMEOUT, password } = options;
  const nodes = await Nodes.create(options);
  const startReplica = (of: Node) => nodes.startData(['--replicaof', HOST, String(of.port)]);

  const first = await nodes.startData();
  await times(replicas, () => startReplica(first));
  await replicated(first, replicas);
  const sentinel = await nodes.startSentinel([
    `sentinel monitor ${GROUP} ${HOST} ${first.port} 1`,
    `sentinel down-after-milliseconds ${GROUP} ${failureTimeout}`,
    `sentinel failover-timeout ${GROUP} 5000`,
    ...(password ? [`sentinel auth-pass ${GROUP} "${password}"`] : []),
  ]);

  const discovery = {
    sentinels: [{ host: HOST, port: sentinel.port }],
    name: GROUP,
    ...(nodes.tls && { sentinelTLS: nodes.tls, enableTLSForSentinelMode: true }),
  };
  const admin = quiet(new Redis({ ...discovery, ...nodes.adminAccess, maxRetriesPerRequest: null }));

  async function master(): Promise<Node> {
    const [, port] = (await sentinel.admin.call('SENTINEL', 'GET-MASTER-ADDR-BY-NAME', GROUP)) as string[];
    return nodes.all.findLast((node) => node.port === Number(port))!;
  }

  async function successorOf(old: Node): Promise<Node> {
    await until(async () => (await master()) !== old, { what: 'a new master', timeout: 45_000 });
    // The new address is given out before the failover has ended, and the next one cannot start until then.
    await until(
      async () =>
        !String(await sentinel.admin.call('SENTINEL', 'MASTER', GROUP)).includes('failover_in_progress'),
    );
    return master();
  }

  /** Makes the sentinel look at the master again now, which it otherwise does every ten seconds. */
  async function rediscover(): Promise<void> {
    await sentinel.admin.call('SENTINEL', 'RESET', GROUP);
    await until(async () => ((await sentinel.admin.call('SENTINEL', 'REPLICAS', GROUP)) as unknown[]).length);
  }

  await until(
    async () => ((await sentinel.admin.call('SENTINEL', 'REPLICAS', GROUP)) as unknown[]).length === replicas,
  );

  return {
    options: { redis: { ...discovery, ...nodes.clientAccess } },
    admin,
    masters: async () => [await master()],
    masterOf: master,
    replicasOf: (node) => nodes.replicasOf(node),
    keys: async (pattern) => keysOf([await master()], pattern),
    async failOver() {
      const old = await master();
      await until(() => sentinel.admin.call('SENTINEL', 'FAILOVER', GROUP), { what: 'a replica to promote' });
      const next = await successorOf(old);
      await until(async () => (await info(old, 'role')) === 'slave', { timeout: 45_000 });
      await replicated(next, 1);
      return next;
    },
    async killMaster() {
      const old = await master();
      await old.stop();
      return successorOf(old);
    },
    async addReplica() {
      const current = await master();
      const replica = await startReplica(current);
      await replicated(current, (await nodes.replicasOf(current)).length);
      await rediscover();
      return replica;
    },
    async stop() {
      admin.disconnect();
      await nodes.stop();
    },
  };
}
