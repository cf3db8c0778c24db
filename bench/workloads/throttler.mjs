import { createHash, randomUUID } from 'node:crypto';
import { OURS } from '../contenders/index.mjs';
import { repeat, sampleThroughput, times } from './shared.mjs';

const HOUR = 3_600_000;
const CALLERS = 1000;
const LIMIT = 100;

function throttling(name, title, tasks) {
  return {
    name,
    title,
    contenders: [OURS, 'nest-lab', 'nest-lab-tuned'],
    metrics: ['rate', 'redisCpu', 'longestScript'],
    createJobs: ({ throttlerStorage }) => ({
      async run(seconds) {
        // As the throttler's guard makes them.
        const keys = times(CALLERS, () => createHash('sha256').update(randomUUID()).digest('hex'));
        let [calls, passed] = [0, 0];
        const result = await repeat(tasks, seconds, async () => {
          const key = keys[calls++ % CALLERS];
          if (!(await throttlerStorage.increment(key, HOUR, LIMIT, HOUR, 'default')).isBlocked) passed++;
        });
        const due = Math.min(calls, CALLERS * LIMIT);
        if (passed !== due) throw new Error(`the storage passed ${passed} requests instead of ${due}`);
        return result;
      },
    }),
    sample: sampleThroughput,
  };
}

export const throttler = throttling('throttler', 'Throttler storage, 64 tasks, 1,000 callers', 64);
export const throttlerSingle = throttling(
  'throttler-single',
  'Throttler storage, one task, 1,000 callers',
  1,
);
