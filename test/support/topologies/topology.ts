import type { Cluster, Redis } from 'ioredis';
import type { RedissonClient } from 'nestjs-redisson';
import type { Node, NodeOptions } from '../nodes.js';

export type ClientOptions = NonNullable<ConstructorParameters<typeof RedissonClient>[0]>;

export interface TopologyOptions extends NodeOptions {
  /** Replicas of each master. Default: none for a standalone server, else one. */
  replicas?: number;
  /** The masters of a cluster. Default: three. */
  shards?: number;
  /** How long a master may be silent before it is replaced. The default outlasts the stalls of a busy machine. */
  failureTimeout?: number;
}

export const DEFAULT_FAILURE_TIMEOUT = 15_000;

export interface Topology {
  /** For `new RedissonClient()`. Plain JSON, so that it can be sent to another process. */
  options: ClientOptions;
  /** A connection with every right that finds the master of each key. */
  admin: Redis | Cluster;
  masters(): Promise<Node[]>;
  masterOf(key: string): Promise<Node>;
  replicasOf(master: Node): Promise<Node[]>;
  /** The matching keys of every master, sorted. */
  keys(pattern?: string): Promise<string[]>;
  stop(): Promise<void>;
}

export interface ReplicatedTopology extends Topology {
  /** Promotes a replica of the key's master, which lives on as a replica. Resolves to the new master. */
  failOver(key?: string): Promise<Node>;
  /** Kills the key's master and resolves to its successor, which takes `failureTimeout` or longer. */
  killMaster(key?: string): Promise<Node>;
  /** Starts a new replica of the key's master, to make up for a killed server. */
  addReplica(key?: string): Promise<Node>;
}

export async function keysOf(masters: Node[], pattern = '*'): Promise<string[]> {
  const keys = await Promise.all(masters.map((master) => master.admin.keys(pattern)));
  return keys.flat().sort();
}

export function times<T>(count: number, start: () => Promise<T>): Promise<T[]> {
  return Promise.all(Array.from({ length: count }, start));
}
