import { setTimeout as sleep } from 'node:timers/promises';
import { pressMemory } from '../support/memory-pressure.js';
import {
  type ReplicatedTopology,
  startStandalone,
  topologies,
  type Topology,
  type TopologyName,
} from '../support/topologies.js';
import { disturbServers, disturbWorker, planWorkerFaults, type Stage } from './faults.js';
import { readFinalState } from './final-state.js';
import { clock, Recorder } from './history.js';
import { Random } from './random.js';
import { WITNESS_LIMIT } from './rules/availability.js';
import { Seat } from './seat.js';
import { startWitness } from './witness.js';
import { workloads } from './workloads/index.js';
import { LEASE } from './workloads/workload.js';

const WORKERS = 4;
const FAILURE_TIMEOUT = 3000;
const RECOVERY_TIMEOUT = 30_000;

export interface RunOptions {
  topology: TopologyName;
  duration: number;
  seed: string;
  unsafe: boolean;
  /** For the workers. */
  crashTimeout?: Topology['options']['crashTimeout'];
  /** Where the history goes. */
  folder: string;
}

/** Resolves to the name of each fault that it caused. */
export async function run(settings: RunOptions): Promise<string[]> {
  const { topology: kind, duration, seed, unsafe, crashTimeout, folder } = settings;
  const history = new Recorder(folder, 'conductor');
  const database = await startStandalone();
  const evicting = await startStandalone();
  const relieve = await pressMemory(evicting.admin);
  const topology = await topologies[kind]({ failureTimeout: FAILURE_TIMEOUT });
  const seats = Array.from({ length: WORKERS }, (_, index) => {
    const assignment = {
      name: `worker-${index + 1}`,
      folder,
      seed,
      unsafe,
      options: { ...topology.options, crashTimeout },
      evictingUrl: evicting.url,
    };
    return new Seat(assignment, database.url, history);
  });
  const stopWitness = startWitness(topology.options, history);
  try {
    for (const port of await portsOf(topology)) await Promise.all(seats.map((seat) => seat.addServer(port)));
    await Promise.all(seats.map((seat) => seat.start()));

    const faults: string[] = [];
    const stage: Stage = { deadline: clock() + duration, history, count: (fault) => faults.push(fault) };
    const plans = planWorkerFaults(new Random(`${seed} ${kind} workers`), WORKERS, duration);
    await Promise.all([
      ...seats.map((seat, index) => disturbWorker(stage, seat, plans[index]!)),
      kind !== 'standalone' &&
        disturbServers(stage, topology as ReplicatedTopology, seats, new Random(`${seed} ${kind} servers`)),
    ]);

    await Promise.all([recover(seats, history), sleep(WITNESS_LIMIT)]);
    await Promise.all([stop(seats), stopWitness()]);
    // The clients are still open, so a hold that one of them goes on renewing shows.
    await sleep(1.25 * LEASE);
    history.record('end', await readFinalState(topology, database.admin));
    await Promise.all(seats.map((seat) => seat.close()));
    if ((await relieve()) === 0) throw new Error('The server that is short of memory evicted nothing.');
    return faults;
  } finally {
    await stopWitness();
    await Promise.all(seats.map((seat) => seat.dispose()));
    await relieve();
    await Promise.all([topology.stop(), database.stop(), evicting.stop()]);
  }
}

async function portsOf(topology: Topology): Promise<number[]> {
  const { url } = topology.options;
  if (url !== undefined) return [Number(new URL(url).port)];
  const masters = await topology.masters();
  const replicas = await Promise.all(masters.map((master) => topology.replicasOf(master)));
  return [...masters, ...replicas.flat()].map(({ port }) => port);
}

/** Lets the workers go on without faults until every workload has succeeded. The checker judges if one has not. */
async function recover(seats: Seat[], history: Recorder): Promise<void> {
  const at = clock();
  history.record('calm', { at });
  while (clock() < at + RECOVERY_TIMEOUT) {
    const reports = seats.map(({ worker }) => worker.run<string[]>('succeededSince', at).catch(() => []));
    if (new Set((await Promise.all(reports)).flat()).size === Object.keys(workloads).length) return;
    await sleep(200);
  }
}

/** Every call has a time limit, so a worker that does not stop has one that hangs, and the run fails. */
async function stop(seats: Seat[]): Promise<void> {
  const workers = seats.map(({ worker }) => worker).filter(({ alive }) => alive);
  for (const worker of workers) worker.signal('stop');
  await Promise.all(workers.map((worker) => worker.event('stopped')));
}
