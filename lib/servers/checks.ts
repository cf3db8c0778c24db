import { RefusedError } from '../core/redis/failures.js';
import { command, type Operation } from '../core/redis/operation.js';
import { script } from '../core/redis/script.js';
import type { Transport } from '../core/redis/transport.js';
import { countReplicas } from './info.js';
import { ReplicaSync } from './replica-sync.js';

/** A script that writes, so that a replica, or a user without the right to run one, fails at start. */
const probe = script<number, [key: string], []>({
  name: 'probe',
  keys: ['key'],
  args: [],
  body: `
  return redis.call('DEL', key)`,
});

/** Sends nothing. It fails where any other `durable` operation would. */
const durable: Operation<[undefined], [], []> = { ...command(async () => undefined), durable: true };

/**
 * Resolves if Redis runs this user's scripts and takes writes, and otherwise rejects with the cause.
 * A second key, of another slot, shows whether a single endpoint has shards behind it.
 */
export async function checkConnection(transport: Transport, key: string): Promise<void> {
  const keys = transport.environment.clustered ? [key] : [key, `${key}:2`];
  await Promise.all(keys.map((each) => transport.run(probe, [each], [])));
}

/** Rejects if a master has replicas, or is told to expect them, and cannot wait for them. */
export async function checkReplicaSync(transport: Transport): Promise<void> {
  const { replicaSync, connections } = transport;
  if (!(replicaSync instanceof ReplicaSync)) return;
  const tryWait = command(async (connection) => {
    if (!replicaSync.isNeeded) return undefined;
    const replicas = await countReplicas(connection.redis);
    return replicas === 0 ? undefined : replicaSync.tryWait(connection);
  });
  const refusals = await onEveryMaster(transport, tryWait);
  const refusal = refusals.find((each) => each !== undefined);
  if (refusal) throw refusal.toError(connections.topology.name, undefined);
}

/** Rejects if a master may evict a held lock, unless `allowEviction` is set. */
export async function checkEviction(transport: Transport): Promise<void> {
  await onEveryMaster(transport, durable);
}

/** A master that is down does not stop the start. The same checks run at its first grant. */
function onEveryMaster<Reply>(
  transport: Transport,
  operation: Operation<[Reply], [], []>,
): Promise<(Reply | undefined)[]> {
  const ask = async (slot: number): Promise<Reply | undefined> => {
    try {
      return (await transport.run(operation, [], [], slot))[0];
    } catch (error) {
      if (error instanceof RefusedError) throw error;
      return undefined;
    }
  };
  return Promise.all(transport.connections.topology.sampleSlots().map(ask));
}
