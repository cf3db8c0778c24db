import { startCluster } from './topologies/cluster.js';
import { startEndpoint } from './topologies/endpoint.js';
import { startSentinel } from './topologies/sentinel.js';
import { startStandalone } from './topologies/standalone.js';

export type { Node } from './nodes.js';
export type { ClusterTopology } from './topologies/cluster.js';
export type { SentinelTopology } from './topologies/sentinel.js';
export type { StandaloneTopology } from './topologies/standalone.js';
export type { ReplicatedTopology, Topology, TopologyOptions } from './topologies/topology.js';
export { startCluster, startSentinel, startStandalone };

export const topologies = {
  standalone: startStandalone,
  sentinel: startSentinel,
  cluster: startCluster,
  endpoint: startEndpoint,
};

export type TopologyName = keyof typeof topologies;
