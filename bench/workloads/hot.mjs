import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { LOCK_PEERS, OURS } from '../contenders/index.mjs';
import { now } from '../harness/probes.mjs';
import { percentile, sum } from '../harness/statistics.mjs';
import { checkNoUpdateLost, increment, times } from './shared.mjs';

const DRAIN_TIMEOUT = 1000;

export const hot = {
  name: 'hot',
  title: 'One hot name, 4 processes × 16 tasks, section = GET + SET',
  contenders: [OURS, ...LOCK_PEERS, 'no-lock'],
  metrics: ['rate', 'p99Wait', 'longestWait', 'smallestShare', 'redisCpu', 'longestScript'],
  processes: (contender) => (contender === 'no-lock' ? 1 : 4),
  // Each of its waits leaves a timer that sends a command a lease later, during someone else's turn.
  restart: ['node-redisson'],
  // Processes that take turns need longer to reach full speed. Those of node-redisson all wake on every release.
  warmUps: (contender) => (['node-redisson', 'no-lock'].includes(contender) ? 1 : 3),

  createJobs: (contender, redis) => ({
    async run({ name, tasks, deadline }) {
      const waits = [];
      const waitingSince = new Map();
      let sections = 0;

      async function contend(task) {
        const section = async () => {
          const entered = now();
          if (entered >= deadline) return;
          waits.push(entered - waitingSince.get(task));
          waitingSince.delete(task);
          await increment(redis);
          sections++;
        };
        for (let asked = now(); asked < deadline; asked = now()) {
          waitingSince.set(task, asked);
          await contender.withLock(name, section);
        }
      }

      // A waiter that missed its wake-up may sleep for a whole lease, so the end is not awaited for ever.
      await Promise.race([Promise.all(times(tasks, contend)), sleep(deadline - now() + DRAIN_TIMEOUT)]);
      // Leaving out the tasks that never got in would hide starvation.
      for (const asked of waitingSince.values()) waits.push(deadline - asked);
      return { sections, waits };
    },
  }),

  async sample({ workers, server, seconds }) {
    const duration = 2 * seconds;
    const input = {
      name: `hot:${randomUUID()}`,
      tasks: workers.length === 1 ? 1 : 16,
      deadline: now() + duration * 1000,
    };
    const { result, cpu } = await server.during(() =>
      Promise.all(workers.map((worker) => worker.call('run', input))),
    );
    const sections = result.map((each) => each.sections);
    const waits = result.flatMap((each) => each.waits);
    const total = sum(sections);
    await checkNoUpdateLost(server, total);
    return {
      rate: total / duration,
      p99Wait: percentile(waits, 0.99),
      longestWait: percentile(waits, 1),
      smallestShare: (Math.min(...sections) / total) * 100,
      redisCpu: cpu / total,
    };
  },
};
