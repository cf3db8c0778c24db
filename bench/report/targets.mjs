import { CONTENDERS, OURS } from '../contenders/index.mjs';
import { METRICS } from './metrics.mjs';

// `ratio` bounds our figure over that of the best peer, or of `against`; `limit` bounds the figure itself.
// A bound is a floor where higher is better and a ceiling elsewhere. `worst` judges the worst round.
const TARGETS = [
  {
    label: 'A followed transaction',
    workload: 'transaction',
    metric: 'rate',
    subject: 'typeorm-followed',
    against: 'typeorm',
    ratio: 0.97,
  },
  { label: 'Latency, hot name, 4 × 16', workload: 'latency', metric: 'rate', against: 'no-lock', ratio: 0.8 },
  {
    label: 'The same, with a replica close by',
    workload: 'latency',
    metric: 'rate',
    subject: 'ours-replica',
    against: 'no-lock',
    ratio: 0.8,
  },
  { label: 'Without one, beside the best rival', workload: 'latency', metric: 'rate', ratio: 1 },
  { label: 'Its p99 wait', workload: 'latency', metric: 'p99Wait', against: 'postgres', ratio: 1 },
  { label: 'Its smallest share for a process', workload: 'latency', metric: 'smallestShare', limit: 20 },
  {
    label: 'Latency, hot name, 4 × 1',
    workload: 'latency-4x1',
    metric: 'rate',
    against: 'postgres',
    ratio: 0.85,
  },
  {
    label: 'The same, with a replica close by',
    workload: 'latency-4x1',
    metric: 'rate',
    subject: 'ours-replica',
    against: 'postgres',
    ratio: 0.7,
  },
  {
    label: '`kill -9` to the next entry, with `crashTimeout`',
    workload: 'crash',
    metric: 'recovery',
    subject: 'ours-crash-timeout',
    limit: 2000,
    worst: true,
  },
  { label: 'Lock and release, one task', workload: 'single', metric: 'rate', ratio: 0.77 },
  { label: 'Its round trips', workload: 'single', metric: 'roundTrips', limit: 2 },
  { label: '64 tasks on distinct names', workload: 'distinct', metric: 'rate', ratio: 1.3 },
  {
    label: 'Loopback, hot name: smallest share for a process',
    workload: 'hot',
    metric: 'smallestShare',
    limit: 20,
  },
  { label: '1,000 waiters: commands', workload: 'waiters', metric: 'commands', limit: 5 },
  {
    label: '100,000 callers: those that end in an error',
    workload: 'crowd',
    metric: 'failed',
    limit: 0,
    worst: true,
  },
  { label: '10,000 held locks: commands', workload: 'held', metric: 'commands', limit: 100 },
  { label: '10,000 held locks: lost in any round', workload: 'held', metric: 'lost', limit: 0, worst: true },
  { label: '1,000,000 held locks: lost', workload: 'held-million', metric: 'lost', limit: 0, worst: true },
  { label: 'Limiter decisions, admitting', workload: 'limiter', metric: 'rate', ratio: 1 },
  { label: 'Limiter decisions, refusing', workload: 'limiter-full', metric: 'rate', ratio: 1 },
  { label: 'Throttler storage, 64 tasks', workload: 'throttler', metric: 'rate', ratio: 1 },
  {
    label: 'Cache hit beside GET + `JSON.parse`',
    workload: 'cache',
    metric: 'rate',
    against: 'raw',
    ratio: 0.9,
  },
  ...[
    {
      label: 'Stale reads after a write',
      workload: 'near-stale',
      metric: 'staleReads',
      limit: 0,
      worst: true,
    },
    {
      label: 'Round trips of an eviction with no copies',
      workload: 'near-write',
      metric: 'plainEvictTrips',
      limit: 1,
    },
    { label: '10,000 idle copies: commands', workload: 'near-idle', metric: 'commands', limit: 5 },
  ].map((target) => ({ ...target, subject: 'ours-near' })),
];

/** The targets that these results can decide, each with our figure, the rival's and the verdict. */
export function judge(results) {
  return TARGETS.flatMap((target) => {
    const { workload, metric, subject = OURS, against, ratio, limit, worst } = target;
    const figureOf = (contender) => results[workload]?.[contender]?.[metric]?.[worst ? 'max' : 'median'];
    const sign = METRICS[metric].higherIsBetter ? 1 : -1;
    const [rival] = Object.keys(results[workload] ?? {})
      .filter((name) => (against ? name === against : CONTENDERS[name].role === 'peer'))
      .sort((a, b) => sign * (figureOf(b) - figureOf(a)));
    const ours = figureOf(subject);
    const theirs = figureOf(rival);
    if (ours === undefined || (ratio !== undefined && theirs === undefined)) return [];
    const met = sign * ours >= sign * (limit ?? ratio * theirs);
    return [{ ...target, ours, rival, theirs, met }];
  });
}
