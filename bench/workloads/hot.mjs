import { randomUUID } from 'node:crypto';
import { LOCK_PEERS, OURS } from '../contenders/index.mjs';
import { now } from '../harness/probes.mjs';
import { sum } from '../harness/statistics.mjs';
import { contend, contentionMetrics } from './contention.mjs';
import { checkNoUpdateLost, increment } from './shared.mjs';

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

  createJobs: (contender, redis) => ({ run: (input) => contend(contender, input, () => increment(redis)) }),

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
    const total = sum(result.map((each) => each.sections));
    await checkNoUpdateLost(server, total);
    return { ...contentionMetrics(result, duration), redisCpu: cpu / total };
  },
};
