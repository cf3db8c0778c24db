import { Cluster } from 'ioredis';
import { HOST, info, type Node, Nodes, quiet, replicated } from '../nodes.js';
import { until } from '../until.js';
import {
  DEFAULT_FAILURE_TIMEOUT,
  keysOf,
  type ReplicatedTopology,
  times,
  type TopologyOptions,
} from './topology.js';

const SLOTS = 16_384;

/** A slot on its way to another master. */
export interface Migration {
  from: Node;
  to: Node;
  /** The slot's keys that have not moved yet. */
  keys(): Promise<string[]>;
  /** Moves the given keys, or all that are left. */
  moveKeys(keys?: string[]): Promise<void>;
  /** Moves what is left and hands the slot over. */
  finish(): Promise<void>;
}

export interface ClusterTopology extends ReplicatedTopology {
  admin: Cluster;
  /** Marks the key's slot as migrating, and moves nothing yet. */
  beginMigration(key: string): Promise<Migration>;
  moveSlot(key: string): Promise<void>;
}

const cluster = (node: Node, ...args: (string | number)[]) => node.admin.call('CLUSTER', ...args);
const idOf = (node: Node) => cluster(node, 'MYID') as Promise<string>;
const viewOf = (node: Node) => cluster(node, 'NODES') as Promise<string>;

/** Shards, each a master with its replicas. */
export async function startCluster(options: TopologyOptions = {}): Promise<ClusterTopology> {
  const { shards: size = 3, replicas = 1, failureTimeout = DEFAULT_FAILURE_TIMEOUT, password } = options;
  const nodes = await Nodes.create(options);
  const living = () => nodes.all.filter((node) => node.alive);
  const masters = () => nodes.mastersAmong(nodes.all);
  const startNode = () =>
    nodes.startData([
      ...['--cluster-enabled', 'yes', '--cluster-node-timeout', String(failureTimeout)],
      ...['--cluster-replica-validity-factor', '0', '--cluster-allow-replica-migration', 'no'],
      // A node that has met no other does not know its own address.
      ...['--cluster-announce-ip', HOST],
    ]);

  /** A meeting also tells the others of the node's role at once, where gossip would take seconds. */
  async function introduce(node: Node): Promise<void> {
    for (const other of living()) if (other !== node) await cluster(node, 'MEET', HOST, other.port);
  }

  async function attach(replica: Node, master: Node): Promise<void> {
    const [replicaId, masterId] = await Promise.all([idOf(replica), idOf(master)]);
    await until(() => cluster(replica, 'REPLICATE', masterId));
    await introduce(replica);
    const attached = new RegExp(`^${replicaId} \\S+ \\S*slave\\S* ${masterId}`, 'm');
    for (const node of living()) await until(async () => attached.test(await viewOf(node)));
  }

  async function healthy(): Promise<void> {
    for (const node of living()) {
      await until(async () => ((await cluster(node, 'INFO')) as string).includes('cluster_state:ok'));
    }
  }

  async function masterOf(key = ''): Promise<Node> {
    const slot = (await cluster(living()[0]!, 'KEYSLOT', key)) as number;
    return until(
      async () => {
        // A master's word on its own slots is never out of date, unlike what it has heard of the others.
        for (const master of await masters()) {
          const ranges = (await cluster(master, 'SLOTS')) as [number, number, [string, number]][];
          const [, , owner] = ranges.find(([first, last]) => first <= slot && slot <= last)!;
          if (owner[1] === master.port) return master;
        }
        return undefined;
      },
      { what: `a master for slot ${slot}`, timeout: 45_000 },
    );
  }

  async function beginMigration(key: string): Promise<Migration> {
    const from = await masterOf(key);
    const others = (await masters()).filter((master) => master !== from);
    const to = others[0]!;
    const slot = (await cluster(from, 'KEYSLOT', key)) as number;
    const targetId = await idOf(to);
    await cluster(to, 'SETSLOT', slot, 'IMPORTING', await idOf(from));
    await cluster(from, 'SETSLOT', slot, 'MIGRATING', targetId);

    const keysLeft = () => cluster(from, 'GETKEYSINSLOT', slot, 100_000) as Promise<string[]>;

    async function moveKeys(keys?: string[]): Promise<void> {
      keys ??= await keysLeft();
      if (keys.length === 0) return;
      const auth = password ? ['AUTH', password] : [];
      await from.admin.call('MIGRATE', HOST, to.port, '', 0, 10_000, ...auth, 'KEYS', ...keys);
    }

    async function finish(): Promise<void> {
      await until(async () => {
        await moveKeys();
        return (await cluster(from, 'COUNTKEYSINSLOT', slot)) === 0;
      });
      for (const master of [to, from, ...others.slice(1)])
        await cluster(master, 'SETSLOT', slot, 'NODE', targetId);
    }

    return { from, to, keys: keysLeft, moveKeys, finish };
  }

  const [shards, spares] = await Promise.all([times(size, startNode), times(size * replicas, startNode)]);
  const slots = Array.from({ length: SLOTS }, (_, slot) => slot);
  for (const [index, master] of shards.entries()) {
    await cluster(master, 'SET-CONFIG-EPOCH', index + 1);
    await cluster(master, 'ADDSLOTS', ...slots.filter((slot) => Math.floor((slot * size) / SLOTS) === index));
  }
  await Promise.all(living().map(introduce));
  await Promise.all(spares.map((spare, index) => attach(spare, shards[index % size]!)));
  await healthy();
  await Promise.all(shards.map((master) => replicated(master, replicas)));

  const seeds = living().map(({ port }) => ({ host: HOST, port }));
  const admin = quiet(new Cluster(seeds, { redisOptions: nodes.adminAccess }));
  await admin.ping();

  return {
    options: { cluster: { nodes: seeds, options: { redisOptions: nodes.clientAccess } } },
    admin,
    masters,
    masterOf,
    replicasOf: (node) => nodes.replicasOf(node),
    keys: async (pattern) => keysOf(await masters(), pattern),
    beginMigration,
    moveSlot: async (key) => (await beginMigration(key)).finish(),
    async failOver(key) {
      const old = await masterOf(key);
      const [next] = await nodes.replicasOf(old);
      if (!next) throw new Error('The master has no replica to promote');
      await cluster(next, 'FAILOVER');
      await until(async () => (await info(old, 'role')) === 'slave');
      await replicated(next, 1);
      return next;
    },
    async killMaster(key) {
      await (await masterOf(key)).stop();
      const next = await masterOf(key);
      await healthy();
      return next;
    },
    async addReplica(key) {
      const master = await masterOf(key);
      const replica = await startNode();
      await introduce(replica);
      await attach(replica, master);
      await replicated(master, (await nodes.replicasOf(master)).length);
      return replica;
    },
    async stop() {
      admin.disconnect();
      await nodes.stop();
    },
  };
}
