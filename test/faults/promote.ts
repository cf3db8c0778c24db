import { info, type Node } from '../support/nodes.js';
import { GROUP, type SentinelTopology } from '../support/topologies/sentinel.js';
import { until } from '../support/until.js';

/** Starts a failover and resolves to the new master at once, while the old one still takes writes. */
export async function promote(topology: SentinelTopology): Promise<Node> {
  const replicas = await topology.replicasOf(await topology.masterOf(''));
  const leader = topology.sentinels.at(-1)!;
  await until(() => leader.admin.call('SENTINEL', 'FAILOVER', GROUP), { what: 'a replica to promote' });
  return until(async () => {
    const roles = await Promise.all(replicas.map((replica) => info(replica, 'role')));
    return replicas[roles.indexOf('master')];
  });
}
