import type { Hold, RedissonClient } from 'nestjs-redisson';
import type { Topology } from '../support/topologies.js';
import { until } from '../support/until.js';
import { KINDS, rivalOf, take } from './jobs.js';

export const JOBS = 'crashes/jobs.js';
export const TIMEOUT = 1000;
/** The lease outlasts every test, so that only `crashTimeout` can free anything. */
export const ON = { crashTimeout: TIMEOUT, lockWatchdogTimeout: '10m' } as const;
/** Long enough for a holder without heartbeats to be found dead, and for its rivals to poll once more. */
export const PAST_A_VERDICT = 3 * TIMEOUT;

export const all = <T>(value: T) => KINDS.map(() => value);

/** Waits for everything that `holdAll` holds. Resolves to the hold of each kind, or null. */
export function contest(client: RedissonClient, name: string, waitTime: number): Promise<(Hold | null)[]> {
  return Promise.all(KINDS.map((kind) => take(client, rivalOf(kind), `${name}:${kind}`, { waitTime })));
}

export const entered = (holds: (Hold | null)[]) => holds.map((hold) => hold !== null);

export async function presenceOf(topology: Topology, pid: number): Promise<string> {
  return until(async () => (await topology.keys(`*presence:*/${pid}/*`))[0]);
}

/** Resolves once the present master has seen the process's subscription, and so could find it dead. */
export async function seenByMaster(topology: Topology, pid: number): Promise<void> {
  await until(async () => {
    const key = await presenceOf(topology, pid);
    const { admin } = await topology.masterOf(key);
    return (await admin.info('replication')).includes(`master_replid:${await admin.hget(key, 'server')}`);
  });
}
