import { randomUUID } from 'node:crypto';
import { OURS } from '../contenders/index.mjs';
import { repeat, sampleThroughput } from './shared.mjs';

function deciding(name, title, { rate, window, expected }) {
  return {
    name,
    title,
    contenders: [OURS, 'rate-limiter-flexible', 'rate-limiter-flexible-tuned'],
    metrics: ['rate', 'redisCpu', 'longestScript'],
    createJobs: (contender) => ({
      async run(seconds) {
        const decide = contender.limiter(`api:${randomUUID()}`, rate, window);
        let admitted = 0;
        const result = await repeat(64, seconds, async () => {
          if (await decide()) admitted++;
        });
        const due = expected(result.operations);
        if (admitted !== due) throw new Error(`the limiter admitted ${admitted} calls instead of ${due}`);
        return result;
      },
    }),
    sample: sampleThroughput,
  };
}

export const limiter = deciding('limiter', 'Limiter decisions, 64 tasks, all admitted', {
  rate: 1_000_000,
  window: 1,
  expected: (calls) => calls,
});

export const limiterFull = deciding('limiter-full', 'Limiter decisions, 64 tasks, all but 1,000 refused', {
  rate: 1000,
  window: 3600,
  expected: (calls) => Math.min(calls, 1000),
});
