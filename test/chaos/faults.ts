import { setTimeout as sleep } from 'node:timers/promises';
import type { FaultProxy } from '../support/proxy.js';
import type { ReplicatedTopology } from '../support/topologies.js';
import { until } from '../support/until.js';
import { clock, type Recorder } from './history.js';
import type { Random } from './random.js';
import type { Seat } from './seat.js';
import { LEASE } from './workloads/workload.js';

/** How far a replica on a busy machine may be behind its master. */
const REPLICATION_LAG = 250;
/** How long after Sentinel names a new master every running client must have left the old one. */
const NOTICE = 1500;
const SCRIPT = ({ script }: { script?: string }) => script !== undefined;
/** The scripts that do harm if a repeat counts. Named, as the busiest ones would otherwise take every fault. */
const REPEATED = [
  /^(lock|read)\.acquire/,
  /^(lock|read)\.release/,
  /^permits\.acquire/,
  /^semaphore\.acquire/,
  /^semaphore\.add/,
  /^latch\.countDown/,
  /^(window|gcra)\.acquire/,
  /^cache\.(fill|mark)/,
  /^cache\.(store|put)/,
];

export interface Stage {
  deadline: number;
  history: Recorder;
  count(fault: string): void;
}

type WorkerFault = (seat: Seat, duration: number) => Promise<void>;

function onLinks(fault: (proxy: FaultProxy, duration: number) => unknown): WorkerFault {
  return async (seat, duration) => {
    for (const proxy of seat.proxies) fault(proxy, duration);
    await sleep(duration);
    for (const proxy of seat.proxies) proxy.heal();
  };
}

const workerFaults: Record<string, WorkerFault> = {
  async 'worker killed'(seat) {
    await seat.kill();
    await seat.start();
  },
  'worker paused': (seat, duration) => seat.pause(duration),
  'links cut': onLinks((proxy) => proxy.cut()),
  'links refused': onLinks((proxy) => proxy.refuse()),
  'links silent': onLinks((proxy) => proxy.silence()),
  'subscribers cut': onLinks((proxy) => proxy.cutSubscribers()),
  'replies delayed': onLinks((proxy, duration) => proxy.delayReplies(duration / 4)),
  'replies lost': onLinks((proxy) => Promise.all(REPEATED.map((script) => proxy.loseReply(script)))),
  'requests late': onLinks((proxy) => proxy.holdRequests(SCRIPT, { once: true })),
};

/** Every kind comes up once before any comes up again, so that a short run meets them all. */
function dealer(random: Random): () => string {
  let left: string[] = [];
  return () => {
    if (left.length === 0) left = Object.keys(workerFaults);
    return left.splice(left.indexOf(random.pick(left)), 1)[0]!;
  };
}

export interface PlannedFault {
  name: string;
  after: number;
  duration: number;
}

/** One list for each seat, drawn before the run so that timing cannot change it. */
export function planWorkerFaults(random: Random, seats: number, duration: number): PlannedFault[][] {
  const deal = dealer(random);
  const plans = Array.from({ length: seats }, (): PlannedFault[] => []);
  for (let planned = 0; planned < duration; planned += 1000) {
    for (const plan of plans)
      plan.push({
        name: deal(),
        after: random.between(1000, 6000),
        duration: random.between(100, 1.6 * LEASE),
      });
  }
  return plans;
}

export async function disturbWorker(stage: Stage, seat: Seat, plan: PlannedFault[]): Promise<void> {
  for (const { name, after, duration } of plan) {
    if (!(await rest(stage, after))) return;
    stage.count(name);
    await workerFaults[name]!(seat, duration);
  }
}

/** Alternates crashes and planned failovers. Each waits until the last has left a master with a replica. */
export async function disturbServers(
  stage: Stage,
  topology: ReplicatedTopology,
  seats: Seat[],
  random: Random,
): Promise<void> {
  for (let round = 0; await rest(stage, random.between(3000, 5000) * (round < 2 ? 1 : 4)); round++) {
    const key = `shard ${random.between(0, 1)}`;
    const old = await topology.masterOf(key);
    const from = clock() - REPLICATION_LAG;
    if (round % 2 === 0) {
      stage.count('master killed');
      const died = until(() => !old.alive).then(() => old.stop());
      await Promise.all([
        topology.killMaster(key),
        died.then(() => stage.history.record('failover', { from, until: clock(), split: false })),
      ]);
      const { port } = await topology.addReplica(key);
      await Promise.all(seats.map((seat) => seat.addServer(port)));
    } else {
      stage.count('planned failover');
      // A cluster hands over without loss. Sentinel promotes the replica while the old master still serves.
      const recordSplit = async () => {
        await until(async () => (await topology.masterOf(key)) !== old, { timeout: 45_000 });
        await Promise.all(seats.map((seat) => seat.awake));
        stage.history.record('failover', { from, until: clock() + NOTICE, split: true });
      };
      await Promise.all([topology.failOver(key), !topology.options.cluster && recordSplit()]);
    }
  }
}

/** False if the run's time is up first. */
async function rest({ deadline }: Stage, duration: number): Promise<boolean> {
  const left = deadline - clock();
  await sleep(Math.max(0, Math.min(duration, left)));
  return duration < left;
}
