import type { Topology } from './topologies.js';
import { until } from './until.js';

/** A message, the request that it causes and the reply to that take one round trip each. */
const QUIET_ROUND_TRIPS = 4;

const ACTIVITY = /^(total_connections_received:|cmdstat_(eval|evalsha|s?subscribe|hello|select):calls=)\d+/gm;

async function activityOf(topology: Topology): Promise<string> {
  const stats = await Promise.all((await topology.masters()).map(({ admin }) => admin.info('all')));
  return String(stats.join('\n').match(ACTIVITY));
}

/**
 * Resolves once the clients have acted on all that Redis has told them: Redis has run no script and taken no
 * connection or subscription during several round trips. `roundTrip` makes one in the clients' process.
 */
export async function atRest(
  topology: Topology,
  roundTrip: () => Promise<unknown> = () => topology.admin.ping(),
): Promise<void> {
  await until(
    async () => {
      const before = await activityOf(topology);
      for (let trip = 0; trip < QUIET_ROUND_TRIPS; trip++) await roundTrip();
      return (await activityOf(topology)) === before;
    },
    { what: 'the clients to come to rest' },
  );
}

/** Resolves once somebody listens on a channel whose name has this text in it. */
export async function listenedTo(topology: Topology, text: string): Promise<void> {
  await until(
    async () => {
      const lists = (await topology.masters()).flatMap(({ admin }) => [
        admin.call('PUBSUB', 'CHANNELS'),
        // Redis 6 has no shard channels.
        admin.call('PUBSUB', 'SHARDCHANNELS').catch(() => []),
      ]);
      return ((await Promise.all(lists)).flat() as string[]).some((channel) => channel.includes(text));
    },
    { what: `a subscription for ${text}` },
  );
}
