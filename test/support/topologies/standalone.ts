import { Redis } from 'ioredis';
import { HOST, type Node, Nodes, quiet, replicated } from '../nodes.js';
import { keysOf, times, type Topology, type TopologyOptions } from './topology.js';

export interface StandaloneTopology extends Topology {
  admin: Redis;
  port: number;
  url: string;
  /** Kills the server. Its data is gone. */
  kill(): Promise<void>;
  /** Kills the server, if it lives, and starts an empty one on the same port. */
  restart(): Promise<void>;
}

export async function startStandalone(options: TopologyOptions = {}): Promise<StandaloneTopology> {
  const { replicas = 0 } = options;
  const nodes = await Nodes.create(options);
  let master: Node = await nodes.startData();
  const { port, url } = master;
  await times(replicas, () => nodes.startData(['--replicaof', HOST, String(port)]));
  await replicated(master, replicas);
  const access = nodes.clientAccess;
  const admin = quiet(
    new Redis({
      host: HOST,
      port,
      ...nodes.adminAccess,
      retryStrategy: () => 50,
      maxRetriesPerRequest: null,
    }),
  );

  return {
    options: Object.keys(access).length > 0 ? { url, redis: access } : { url },
    admin,
    port,
    url,
    masters: async () => [master],
    masterOf: async () => master,
    replicasOf: (node) => nodes.replicasOf(node),
    keys: (pattern) => keysOf([master], pattern),
    kill: () => master.stop(),
    async restart() {
      await master.stop();
      master = await nodes.startData([], port);
    },
    async stop() {
      admin.disconnect();
      await nodes.stop();
    },
  };
}
