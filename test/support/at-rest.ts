import type { Topology } from './topologies.js';
import { until } from './until.js';

/** A message, the request that it causes and the reply to that take one round trip each. */
const QUIET_ROUND_TRIPS = 4;

async function commandsRun(topology: Topology): Promise<string> {
  const stats = await Promise.all((await topology.masters()).map(({ admin }) => admin.info('commandstats')));
  return String(stats.join().match(/^cmdstat_(eval|evalsha|s?subscribe):calls=\d+/gm));
}

/**
 * Resolves once the clients have acted on all that Redis has told them: Redis has run no script and taken no
 * subscription during several round trips, each made by `roundTrip` in the clients' own process.
 */
export async function atRest(topology: Topology, roundTrip: () => Promise<unknown>): Promise<void> {
  await until(
    async () => {
      const before = await commandsRun(topology);
      for (let trip = 0; trip < QUIET_ROUND_TRIPS; trip++) await roundTrip();
      return (await commandsRun(topology)) === before;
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
