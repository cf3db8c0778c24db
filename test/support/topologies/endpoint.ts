import { Redis } from 'ioredis';
import { HOST, info, type Node, Nodes, quiet, replicated } from '../nodes.js';
import { type FaultProxy, startProxy } from '../proxy.js';
import { until } from '../until.js';
import { keysOf, type ReplicatedTopology, times, type TopologyOptions } from './topology.js';

export interface EndpointTopology extends ReplicatedTopology {
  admin: Redis;
  /** What listens at the one address that clients know. */
  address: FaultProxy;
  /** Promotes the replica and moves the address to it, while the old master goes on taking writes. */
  promoteBeside(): Promise<Node>;
}

/**
 * A master and its replicas behind one address, like the primary endpoint of a managed service. A failover
 * changes where new connections go, as DNS would, and leaves the open ones where they are.
 */
export async function startEndpoint(options: TopologyOptions = {}): Promise<EndpointTopology> {
  const { replicas = 1 } = options;
  const nodes = await Nodes.create(options);
  let master = await nodes.startData();
  const startReplica = () => nodes.startData(['--replicaof', HOST, String(master.port)]);
  await times(replicas, startReplica);
  await replicated(master, replicas);

  const address = await startProxy(master.port);
  address.recording = false;
  const admin = quiet(
    new Redis({
      host: HOST,
      port: address.port,
      ...nodes.adminAccess,
      retryStrategy: () => 50,
      maxRetriesPerRequest: null,
    }),
  );

  async function successor(): Promise<Node> {
    const [next] = await nodes.replicasOf(master);
    if (!next) throw new Error('The master has no replica to promote');
    return next;
  }

  function moveAddress(next: Node): Node {
    address.serverPort = next.port;
    admin.disconnect(true);
    return (master = next);
  }

  async function promote(): Promise<Node> {
    const next = await successor();
    await next.admin.replicaof('NO', 'ONE');
    return moveAddress(next);
  }

  return {
    options: { url: address.url, redis: nodes.clientAccess },
    admin,
    address,
    masters: async () => [master],
    masterOf: async () => master,
    replicasOf: (node) => nodes.replicasOf(node),
    keys: (pattern) => keysOf([master], pattern),
    promoteBeside: promote,
    async failOver() {
      const [old, next] = [master, await successor()];
      await old.admin.call('FAILOVER', 'TO', HOST, next.port);
      await until(async () => (await info(next, 'role')) === 'master');
      moveAddress(next);
      await replicated(next, 1);
      return next;
    },
    async killMaster() {
      await master.stop();
      return promote();
    },
    async addReplica() {
      const count = (await nodes.replicasOf(master)).length + 1;
      const replica = await startReplica();
      await replicated(master, count);
      return replica;
    },
    async stop() {
      admin.disconnect();
      await address.stop();
      await nodes.stop();
    },
  };
}
