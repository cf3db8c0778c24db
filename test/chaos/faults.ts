import { setTimeout as sleep } from 'node:timers/promises';
import type { FaultProxy } from '../support/proxy.js';
import type { ClusterTopology, ReplicatedTopology } from '../support/topologies.js';
import { until } from '../support/until.js';
import { clock, type Recorder } from './history.js';
import type { Random } from './random.js';
import type { Seat } from './seat.js';
import { WITNESSED } from './witness.js';
import { POOL } from './workloads/synchronizers.js';
import { LEASE } from './workloads/workload.js';

/** How far a replica on a busy machine may be behind its master. */
const REPLICATION_LAG = 250;
/** How long after Sentinel names a new master every running client must have left the old one. */
const NOTICE = 1500;
/** Shorter than it takes to declare a server dead, and longer than a worker's lease and time-out. */
const MAX_STALL = 2500;
/** Each has a workload, or the witness, at work in its slot. */
const BUSY_NAMES = ['account:a', 'counter', 'shelf', 'ledger', 'report', 'leader', POOL, ...WITNESSED];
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
    stage.history.record('healed', { fault: name, at: clock() });
  }
}

interface Servers {
  history: Recorder;
  topology: ReplicatedTopology;
  seats: Seat[];
  random: Random;
}

/** Each acts on the master of `key`, and leaves it with a replica. */
const serverFaults: Record<string, (servers: Servers, key: string) => Promise<unknown>> = {
  async 'replica stalled'({ topology, random }, key) {
    const [replica] = await topology.replicasOf(await topology.masterOf(key));
    process.kill(replica!.pid, 'SIGSTOP');
    await sleep(random.between(500, MAX_STALL));
    process.kill(replica!.pid, 'SIGCONT');
  },

  async 'slot moved'({ topology, random }, key) {
    const migration = await (topology as ClusterTopology).beginMigration(key);
    await sleep(random.between(0, MAX_STALL / 2));
    await migration.moveKeys((await migration.keys()).filter((_, index) => index % 2 === 0));
    await sleep(random.between(0, MAX_STALL / 2));
    await migration.finish();
  },

  async 'master killed'({ history, topology, seats }, key) {
    const old = await topology.masterOf(key);
    const from = clock() - REPLICATION_LAG;
    const died = until(() => !old.alive).then(() => old.stop());
    await Promise.all([
      topology.killMaster(key),
      died.then(() => history.record('failover', { from, until: clock(), split: false })),
    ]);
    const { port } = await topology.addReplica(key);
    await Promise.all(seats.map((seat) => seat.addServer(port)));
  },

  async 'planned failover'({ history, topology, seats }, key) {
    const old = await topology.masterOf(key);
    const from = clock() - REPLICATION_LAG;
    // A cluster and FAILOVER hand over without loss. Sentinel promotes the replica while the old master still serves.
    const recordSplit = async () => {
      await until(async () => (await topology.masterOf(key)) !== old, { timeout: 45_000 });
      await Promise.all(seats.map((seat) => seat.awake));
      history.record('failover', { from, until: clock() + NOTICE, split: true });
    };
    await Promise.all([topology.failOver(key), topology.options.redis?.sentinels && recordSplit()]);
  },
};

/** Alternates crashes and planned failovers, with lesser faults before each. The first round is brisk, for short runs. */
export async function disturbServers(
  stage: Stage,
  topology: ReplicatedTopology,
  seats: Seat[],
  random: Random,
): Promise<void> {
  const { history } = stage;
  const lesser = topology.options.cluster ? ['replica stalled', 'slot moved'] : ['replica stalled'];
  for (let round = 0; ; round++) {
    for (const fault of [...lesser, 'master killed', ...lesser, 'planned failover']) {
      if (!(await rest(stage, random.between(1000, 2000) * (round === 0 ? 1 : 4)))) return;
      stage.count(fault);
      const from = clock();
      await serverFaults[fault]!({ history, topology, seats, random }, random.pick(BUSY_NAMES));
      history.record('outage', { fault, from, until: clock() });
    }
  }
}

/** False if the run's time is up first. */
async function rest({ deadline }: Stage, duration: number): Promise<boolean> {
  const left = deadline - clock();
  await sleep(Math.max(0, Math.min(duration, left)));
  return duration < left;
}
