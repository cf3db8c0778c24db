import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { commandsPerSecond, now } from '../harness/probes.mjs';
import { median } from '../harness/statistics.mjs';
import { PRODUCT } from './cache.mjs';
import { repeat, sampleThroughput, times } from './shared.mjs';

const NEAR = 'ours-near';
/** Long enough for a process to notice the flush between two samples, and to fill its memory again. */
const SETTLE_SECONDS = 1.6;
/** Milliseconds, so that every reader has a copy before the next write. */
const PAUSE_BETWEEN_WRITES = 8;
const IDLE_ENTRIES = 10_000;

function hits(name, tasks) {
  return {
    name,
    title: `Hits from memory, ${tasks === 1 ? 'one task' : `${tasks} tasks on distinct keys`}`,
    contenders: [NEAR, 'bentocache'],
    metrics: ['rate'],
    rounds: () => 3,
    createJobs(contender) {
      const keys = times(tasks, (task) => `product:${task}`);
      let loads = 0;
      const { read } = contender.cache(async () => {
        loads++;
        return PRODUCT;
      });
      const readFor = (seconds) =>
        repeat(tasks, seconds, async (task) => {
          if ((await read(keys[task])).id !== PRODUCT.id) throw new Error('the cache gave another value');
        });
      return {
        async run(seconds) {
          await readFor(SETTLE_SECONDS);
          loads = 0;
          const result = await readFor(seconds);
          if (loads > 0) throw new Error(`${loads} reads were no hits`);
          return result;
        },
      };
    },
    sample: sampleThroughput,
  };
}

function versionJobs(contender) {
  const { read, write } = contender.cache(async () => 0);
  return {
    settle: (key) => repeat(1, SETTLE_SECONDS, () => read(key)),
    read,
    write: ({ key, version }) => write(key, version),
  };
}

const everyone = (workers, job, input) => Promise.all(workers.map((worker) => worker.call(job, input)));

const stale = {
  name: 'near-stale',
  title: 'Reads in three processes after a write in a fourth has returned',
  contenders: [NEAR, 'bentocache'],
  metrics: ['staleReads', 'reads'],
  rounds: () => 3,
  processes: () => 4,
  createJobs(contender) {
    const jobs = versionJobs(contender);
    return {
      ...jobs,
      /** When each write returned. The index is the version that it replaced. */
      async writeUntil({ key, deadline }) {
        const returns = [];
        while (now() < deadline) {
          await jobs.write({ key, version: returns.length + 1 });
          returns.push(now());
          await sleep(PAUSE_BETWEEN_WRITES);
        }
        return returns;
      },
      /** For each version, when the last read that got it began. */
      async readUntil({ key, deadline }) {
        const lastReads = new Map();
        for (let start = now(); start < deadline; start = now()) {
          const version = await jobs.read(key);
          // The loader's 0 stands for a row that this workload does not keep.
          if (version > 0) lastReads.set(version, start);
          await sleep(1);
        }
        return lastReads;
      },
    };
  },
  async sample({ workers: [writer, ...readers], seconds }) {
    const key = randomUUID();
    await everyone(readers, 'settle', key);
    const input = { key, deadline: now() + 3 * seconds * 1000 };
    const [returns, reads] = await Promise.all([
      writer.call('writeUntil', input),
      everyone(readers, 'readUntil', input),
    ]);
    const replaced = reads
      .flatMap((lastReads) => [...lastReads])
      .filter(([version]) => version < returns.length);
    const old = replaced.filter(([version, start]) => start > returns[version]);
    return { staleReads: (100 * old.length) / replaced.length, reads: replaced.length };
  },
};

const write = {
  name: 'near-write',
  title: 'Latency, a write while three other processes have copies',
  contenders: [NEAR],
  metrics: ['nearPut', 'plainPut', 'addedTrips', 'plainEvictTrips'],
  latency: true,
  rounds: () => 3,
  processes: () => 4,
  createJobs(contender) {
    const plain = contender.cache(async () => 0, { name: 'plain', near: undefined });
    const jobs = versionJobs(contender);
    const timed = async (work) => {
      const start = now();
      await work();
      return now() - start;
    };
    return {
      ...jobs,
      time: async (key) => ({
        nearPut: await timed(() => jobs.write({ key, version: 1 })),
        plainPut: await timed(() => plain.write(key, 1)),
        plainEvict: await timed(() => plain.evict(key)),
        trip: await timed(() => contender.ping()),
      }),
    };
  },
  async sample({ workers: [writer, ...holders], seconds }) {
    const key = randomUUID();
    await everyone(holders, 'settle', key);
    // The first write after the round's flush waits for copies that Redis may have forgotten.
    await writer.call('time', key);
    await everyone(holders, 'read', key);
    const taken = [];
    for (const deadline = now() + 2 * seconds * 1000; now() < deadline;) {
      taken.push(await writer.call('time', key));
      await everyone(holders, 'read', key);
    }
    const [nearPut, plainPut, plainEvict, trip] = ['nearPut', 'plainPut', 'plainEvict', 'trip'].map((name) =>
      median(taken.map((each) => each[name])),
    );
    const trips = (millis) => Math.round(millis / trip);
    return { nearPut, plainPut, addedTrips: trips(nearPut - plainPut), plainEvictTrips: trips(plainEvict) };
  },
};

const idle = {
  name: 'near-idle',
  title: 'An idle process with 10,000 copies',
  contenders: [NEAR],
  metrics: ['commands'],
  rounds: () => 1,
  warmUps: () => 0,
  createJobs(contender) {
    const { read } = contender.cache(async () => PRODUCT);
    const readAll = async () => {
      for (let start = 0; start < IDLE_ENTRIES; start += 250)
        await Promise.all(times(250, (index) => read(`product:${start + index}`)));
    };
    return {
      async run() {
        await readAll();
        await readAll();
        return commandsPerSecond(3000);
      },
    };
  },
  sample: async ({ workers: [worker] }) => ({ commands: await worker.call('run') }),
};

export const NEAR_WORKLOADS = [hits('near-single', 1), hits('near', 64), stale, write, idle];
