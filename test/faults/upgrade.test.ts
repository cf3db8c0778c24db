import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { RedissonClient } from 'nestjs-redisson';
import { findOldestRedisBinary } from '../../tools/redis-binary.js';
import { info, type Node } from '../support/nodes.js';
import { type ClusterTopology, startCluster, type TopologyOptions } from '../support/topologies.js';
import { until } from '../support/until.js';
import { callEverything, everyCall } from './primitives.js';

const options: TopologyOptions = { shards: 1, replicas: 0 };
const clients: RedissonClient[] = [];
let cluster: ClusterTopology;

beforeAll(async () => {
  options.binary = await findOldestRedisBinary();
  cluster = await startCluster(options);
}, 180_000);

afterAll(async () => {
  await Promise.all(clients.map((client) => client.close()));
  await cluster?.stop();
});

/** Scripts publish on sharded channels wherever the server has them, so only a listener there is woken. */
async function isListening(master: Node, name: string): Promise<boolean> {
  const isOld = (await info(master, 'redis_version'))!.startsWith('6.');
  const channels = await master.admin.call('PUBSUB', isOld ? 'CHANNELS' : 'SHARDCHANNELS', `*${name}*`);
  return (channels as string[]).length > 0;
}

test('a client that has waited on a 6.2 cluster is still woken after its upgrade', async () => {
  const logger = { warn: () => {}, error: () => {} };
  const open = () => new RedissonClient({ ...cluster.options, shutdownTimeout: 200, logger });
  const [holder, waiter] = [open(), open()];
  clients.push(holder, waiter);
  const hold = await holder.getLock('stock').lock();
  const waiting = waiter.getLock('stock').lock();
  const old = await cluster.masterOf('');
  expect(await info(old, 'redis_version')).toMatch(/^6\.2\./);
  await until(() => isListening(old, 'stock'));

  options.binary = undefined;
  await cluster.addReplica();
  const upgraded = await cluster.failOver();
  await until(() => isListening(upgraded, 'stock'));
  // A 6.2 replica cannot follow a newer master for long.
  await old.stop();
  await hold.release();
  await (await waiting).release();
  expect(await callEverything(waiter, 'name')).toEqual(everyCall('ok'));
});
