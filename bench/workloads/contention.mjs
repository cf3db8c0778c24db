// What the workloads with one hot name share.
import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../harness/probes.mjs';
import { percentile, sum } from '../harness/statistics.mjs';
import { times } from './shared.mjs';

const DRAIN_TIMEOUT = 1000;

/** Each of `tasks` tasks runs `work` under the lock again and again, until the deadline. */
export async function contend(contender, { name, tasks, deadline }, work) {
  const waits = [];
  const waitingSince = new Map();
  let sections = 0;

  async function runTask(task) {
    const section = async () => {
      const entered = now();
      if (entered >= deadline) return;
      waits.push(entered - waitingSince.get(task));
      waitingSince.delete(task);
      await work(entered);
      sections++;
    };
    for (let asked = now(); asked < deadline; asked = now()) {
      waitingSince.set(task, asked);
      await contender.withLock(name, section);
    }
  }

  // A waiter that missed its wake-up may sleep for a whole lease, so the end is not awaited for ever.
  await Promise.race([Promise.all(times(tasks, runTask)), sleep(deadline - now() + DRAIN_TIMEOUT)]);
  // Leaving out the tasks that never got in would hide starvation.
  for (const asked of waitingSince.values()) waits.push(deadline - asked);
  return { sections, waits };
}

/** The metrics of a sample of `duration` seconds, from each process's result of `contend`. */
export function contentionMetrics(results, duration) {
  const sections = results.map((each) => each.sections);
  const waits = results.flatMap((each) => each.waits);
  const total = sum(sections);
  return {
    rate: total / duration,
    p99Wait: percentile(waits, 0.99),
    longestWait: percentile(waits, 1),
    smallestShare: (Math.min(...sections) / total) * 100,
    largestShare: (Math.max(...sections) / total) * 100,
  };
}
