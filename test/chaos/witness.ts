import { setTimeout as sleep } from 'node:timers/promises';
import { RedissonClient } from 'nestjs-redisson';
import type { ClientOptions } from '../support/topologies/topology.js';
import { clock, type Recorder } from './history.js';

type Visit = (client: RedissonClient, name: string, turn: number, body: () => unknown) => Promise<unknown>;

const wait = { waitTime: 3000 };

const visits: Record<string, Visit> = {
  'witness:lock': (client, name, _, body) => client.getLock(name).withLock(body, wait),
  'witness:fair': (client, name, _, body) => client.getFairLock(name).withLock(body, wait),
  'witness:shelf': (client, name, turn, body) =>
    client.getReadWriteLock(name)[turn % 2 ? 'readLock' : 'writeLock']().withLock(body, wait),
  'witness:permit': (client, name, _, body) =>
    client.getPermitExpirableSemaphore(name, { permits: 1 }).withPermit(body, wait),
};

export const WITNESSED = Object.keys(visits);

/**
 * Takes and releases names of its own, and meets only the servers' faults. The workers' short leases would
 * hide a release that is lost; under the witness's long one, the name stays blocked. Returns the way to stop.
 */
export function startWitness(options: ClientOptions, history: Recorder): () => Promise<void> {
  const logger = { warn: () => {}, error: () => {} };
  const client = new RedissonClient({ ...options, lockWatchdogTimeout: '5m', logger });
  let stopped = false;
  const loops = Object.entries(visits).map(async ([name, visit]) => {
    const stay = () => {
      history.record('witnessed', { name, at: clock() });
      return sleep(100);
    };
    for (let turn = 0; !stopped; turn++) await visit(client, name, turn, stay).catch(() => sleep(100));
  });
  return async () => {
    stopped = true;
    await Promise.all(loops);
    await client.close();
  };
}
