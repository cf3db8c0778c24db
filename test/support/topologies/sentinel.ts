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

export const GROUP = 'main';
const SENTINELS = 3;

export interface SentinelTopology extends ReplicatedTopology {
  sentinels: Node[];
}

/** A master, its replicas and three sentinels, two of which are a quorum. The last leads planned failovers. */
export async function startSentinel(options: TopologyOptions = {}): Promise<SentinelTopology> {
  const { replicas = 1, failureTimeout = DEFAULT_FAILURE_TIMEOUT, password } = options;
  const nodes = await Nodes.create(options);
  const startReplica = (of: Node) => nodes.startData(['--replicaof', HOST, String(of.port)]);

  const first = await nodes.startData();
  await times(replicas, () => startReplica(first));
  await replicated(first, replicas);
  const config = [
    `sentinel monitor ${GROUP} ${HOST} ${first.port} 2`,
    `sentinel down-after-milliseconds ${GROUP} ${failureTimeout}`,
    `sentinel failover-timeout ${GROUP} 5000`,
    ...(password ? [`sentinel auth-pass ${GROUP} "${password}"`] : []),
  ];
  const sentinels = await times(SENTINELS, () => nodes.startSentinel(config));
  const living = () => sentinels.filter(({ alive }) => alive);
  const ask = (sentinel: Node, question: string) => sentinel.admin.call('SENTINEL', question, GROUP);
  const askAll = (question: string) =>
    Promise.all(living().map((sentinel) => ask(sentinel, question))) as Promise<unknown[][]>;

  const discovery = {
    sentinels: sentinels.map(({ port }) => ({ host: HOST, port })),
    name: GROUP,
    ...(nodes.tls && { sentinelTLS: nodes.tls, enableTLSForSentinelMode: true }),
  };
  const admin = quiet(new Redis({ ...discovery, ...nodes.adminAccess, maxRetriesPerRequest: null }));

  async function master(): Promise<Node> {
    const [, port] = (await ask(living().at(-1)!, 'GET-MASTER-ADDR-BY-NAME')) as string[];
    return nodes.all.findLast((node) => node.port === Number(port))!;
  }

  async function successorOf(old: Node): Promise<Node> {
    await until(async () => (await master()) !== old, { what: 'a new master', timeout: 45_000 });
    // The new address is given out before the failover has ended, and the next one cannot start until then.
    await until(
      async () =>
        !String(await askAll('MASTER')).includes('failover_in_progress') &&
        new Set((await askAll('GET-MASTER-ADDR-BY-NAME')).map(String)).size === 1,
      { what: 'the end of the failover', timeout: 45_000 },
    );
    return master();
  }

  async function acquainted(replicas: number): Promise<void> {
    await until(async () => (await askAll('REPLICAS')).every(({ length }) => length >= replicas));
    // A sentinel lists a peer before it has connected to it, and ioredis takes no notice of such a peer.
    const linked = (peers: unknown[]) => peers.filter((peer) => !String(peer).includes('disconnected'));
    await until(async () =>
      (await askAll('SENTINELS')).every((peers) => linked(peers).length >= living().length - 1),
    );
  }

  /** Makes the sentinels look at the master again now, which they otherwise do every ten seconds. */
  async function rediscover(): Promise<void> {
    await askAll('RESET');
    await acquainted(1);
  }

  await acquainted(replicas);

  return {
    options: { redis: { ...discovery, ...nodes.clientAccess } },
    admin,
    sentinels,
    masters: async () => [await master()],
    masterOf: master,
    replicasOf: (node) => nodes.replicasOf(node),
    keys: async (pattern) => keysOf([await master()], pattern),
    async failOver() {
      const old = await master();
      await until(() => ask(living().at(-1)!, 'FAILOVER'), { what: 'a replica to promote' });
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
