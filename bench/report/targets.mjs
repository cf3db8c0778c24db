import { CONTENDERS, OURS } from '../contenders/index.mjs';
import { METRICS } from './metrics.mjs';

// `ratio` bounds our figure over that of the best peer, or of `against`; `limit` bounds the figure itself.
// With `beside`, the ratio is to our own figure in that other workload.
// A bound is a floor where higher is better and a ceiling elsewhere. `worst` judges the worst round.
const TARGETS = [
  { label: 'Latency, hot name, 4 × 16', workload: 'latency', metric: 'rate', against: 'no-lock', ratio: 0.8 },
  { label: 'The same beside the best rival', workload: 'latency', metric: 'rate', ratio: 1 },
  { label: 'Its p99 wait', workload: 'latency', metric: 'p99Wait', against: 'postgres', ratio: 1 },
  { label: 'Its smallest share for a process', workload: 'latency', metric: 'smallestShare', limit: 20 },
  {
    label: 'Latency, hot name, 4 × 1',
    workload: 'latency-4x1',
    metric: 'rate',
    against: 'postgres',
    ratio: 0.95,
  },
  {
    label: '`kill -9` to the next entry, with `crashTimeout`',
    workload: 'crash',
    metric: 'recovery',
    subject: 'ours-crash-timeout',
    limit: 2000,
    worst: true,
  },
  { label: 'Lock and release, one task', workload: 'single', metric: 'rate', ratio: 0.9 },
  { label: 'Its round trips', workload: 'single', metric: 'roundTrips', limit: 2 },
  { label: '64 tasks on distinct names', workload: 'distinct', metric: 'rate', ratio: 2 },
  {
    label: '640 tasks beside 64',
    workload: 'distinct-x10',
    metric: 'rate',
    against: OURS,
    beside: 'distinct',
    ratio: 0.85,
  },
  { label: 'Loopback, hot name, 4 × 16', workload: 'hot', metric: 'rate', against: 'no-lock', ratio: 0.8 },
  { label: 'Its p99 wait', workload: 'hot', metric: 'p99Wait', ratio: 0.07 },
  { label: 'Its smallest share for a process', workload: 'hot', metric: 'smallestShare', limit: 20 },
  { label: 'Release to entry in another process', workload: 'handoff', metric: 'handoff', ratio: 1 },
  { label: '1,000 waiters: commands', workload: 'waiters', metric: 'commands', limit: 5 },
  {
    label: '100,000 callers: latest end after `waitTime`',
    workload: 'crowd',
    metric: 'overrun',
    limit: 2000,
    worst: true,
  },
  { label: 'Those that end in an error', workload: 'crowd', metric: 'failed', limit: 0, worst: true },
  {
    label: 'Their longest event-loop stall',
    workload: 'crowd',
    metric: 'longestStall',
    limit: 250,
    worst: true,
  },
  { label: '10,000 held locks: commands', workload: 'held', metric: 'commands', limit: 100 },
  { label: '10,000 held locks: lost in any round', workload: 'held', metric: 'lost', limit: 0, worst: true },
  { label: '1,000,000 held locks: lost', workload: 'held-million', metric: 'lost', limit: 0, worst: true },
  { label: 'Limiter decisions, admitting', workload: 'limiter', metric: 'rate', ratio: 1 },
  { label: 'Limiter decisions, refusing', workload: 'limiter-full', metric: 'rate', ratio: 1 },
  { label: 'Throttler storage, 64 tasks', workload: 'throttler', metric: 'rate', ratio: 1 },
  { label: 'Throttler storage, one task', workload: 'throttler-single', metric: 'rate', ratio: 1 },
  {
    label: '`@Locked` beside `withLock`',
    workload: 'decorator',
    metric: 'rate',
    subject: 'ours-decorator',
    against: OURS,
    ratio: 0.95,
  },
  {
    label: 'Cache hit beside GET + `JSON.parse`',
    workload: 'cache',
    metric: 'rate',
    against: 'raw',
    ratio: 0.9,
  },
  ...[
    { label: 'Hits from memory, one task', workload: 'near-single', metric: 'rate', ratio: 4 },
    { label: 'Hits from memory, 64 tasks', workload: 'near', metric: 'rate', ratio: 4 },
    {
      label: 'Stale reads after a write',
      workload: 'near-stale',
      metric: 'staleReads',
      limit: 0,
      worst: true,
    },
    { label: 'Round trips that copies add to a put', workload: 'near-write', metric: 'addedTrips', limit: 2 },
    {
      label: 'Round trips of an eviction with no copies',
      workload: 'near-write',
      metric: 'plainEvictTrips',
      limit: 1,
    },
    { label: '10,000 idle copies: commands', workload: 'near-idle', metric: 'commands', limit: 5 },
  ].map((target) => ({ ...target, subject: 'ours-near' })),
];

const LONGEST_SCRIPT = { metric: 'longestScript', limit: 5 };

/** The targets that these results can decide, each with our figure, the rival's and the verdict. */
export function judge(results) {
  return [...TARGETS, ...longestScriptTarget(results)].flatMap((target) => {
    const { workload, metric, subject = OURS, against, beside = workload, ratio, limit, worst } = target;
    const figureOf = (contender, from = beside) =>
      results[from]?.[contender]?.[metric]?.[worst ? 'max' : 'median'];
    const sign = METRICS[metric].higherIsBetter ? 1 : -1;
    const [rival] = Object.keys(results[beside] ?? {})
      .filter((name) => (against ? name === against : CONTENDERS[name].role === 'peer' && !target.alone))
      .sort((a, b) => sign * (figureOf(b) - figureOf(a)));
    const ours = figureOf(subject, workload);
    const theirs = figureOf(rival);
    if (ours === undefined || (ratio !== undefined && theirs === undefined)) return [];
    const met = sign * ours >= sign * (limit ?? ratio * theirs);
    return [{ ...target, ours, rival, theirs, met }];
  });
}

function longestScriptTarget(results) {
  const longest = (workload) => results[workload][OURS].longestScript.median;
  return Object.keys(results)
    .filter((workload) => results[workload][OURS])
    .sort((a, b) => longest(b) - longest(a))
    .slice(0, 1)
    .map((workload) => ({
      ...LONGEST_SCRIPT,
      label: `Our longest script (in ${workload})`,
      workload,
      alone: true,
    }));
}
