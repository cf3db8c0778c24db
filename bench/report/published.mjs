// The tables of the manual. A run without --only measures exactly what they need, and --write puts each between
// `<!-- bench:NAME -->` and `<!-- /bench -->` wherever a page has those marks. Keep that run to about seven minutes.
// A row is `[label, workload, metric, contenders]`. In a table with `columns`, each contender has a column.
// Otherwise the first contender is ours, and the best of the rest stands beside it.
import { CONTENDERS, OURS } from '../contenders/index.mjs';
import { formatMetric, METRICS } from './metrics.mjs';

const DISTANT = [OURS, 'ours-replica', 'ours-far-replica', 'redis-semaphore', 'postgres'];
const FASTEST = [OURS, 'redis-semaphore', 'verrou', 'redlock'];
const NEAR = ['ours-near', 'bentocache'];

export const PUBLISHED = {
  hot: {
    columns: [...DISTANT, 'no-lock'],
    rows: [
      ['16 callers each, 2 ms section', 'latency', 'rate', [...DISTANT, 'no-lock']],
      ['Their p99 wait', 'latency', 'p99Wait', DISTANT],
      ['One caller each, 2 ms section', 'latency-4x1', 'rate', DISTANT],
      ['One caller each, 20 ms section', 'latency-4x1-20ms', 'rate', DISTANT],
    ],
  },
  calls: {
    rows: [
      ['Lock and release, one caller', 'single', 'rate', FASTEST],
      ['64 callers on distinct names', 'distinct', 'rate', FASTEST],
      ['640 callers', 'distinct-x10', 'rate', [OURS]],
      ['64 callers through `@Locked`', 'decorator', 'rate', ['ours-decorator', OURS]],
      ['One name, 4 × 16 callers, `GET` and `SET` inside', 'hot', 'rate', [OURS, 'redis-semaphore']],
      ['Release to entry in another process', 'handoff', 'handoff', [OURS, 'node-redisson']],
    ],
  },
  load: {
    rounds: 1,
    rows: [
      ['Commands from 1,000 waiters on one name', 'waiters', 'commands', [OURS, 'redis-semaphore']],
      ['Commands for 10,000 held locks, 3 s lease', 'held', 'commands', [OURS, 'redlock']],
      ['Heap for each held lock', 'held', 'heapBytes', [OURS, 'redlock']],
      ['100,000 waiters on distinct names: latest end after `waitTime`', 'crowd', 'overrun', [OURS]],
      ['Their longest stall of the event loop', 'crowd', 'longestStall', [OURS]],
      [
        "`kill -9` to the next entry, `crashTimeout: '1s'`",
        'crash',
        'recovery',
        ['ours-crash-timeout', 'postgres'],
      ],
    ],
  },
  transactions: {
    rows: [
      ['Transactions, one caller', 'transaction', 'rate', ['typeorm-followed', 'typeorm']],
      ['The same, 1 ms away', 'transaction-latency', 'rate', ['typeorm-followed', 'typeorm']],
    ],
  },
  limits: {
    rounds: 3,
    rows: [
      ['Rate limiter, 64 callers', 'limiter', 'rate', [OURS, 'rate-limiter-flexible']],
      ['Throttler storage, 64 callers', 'throttler', 'rate', [OURS, 'nest-lab']],
      ['Throttler storage, one caller', 'throttler-single', 'rate', [OURS, 'nest-lab']],
    ],
  },
  cache: {
    rounds: 3,
    rows: [
      ['Hits in Redis, 64 callers', 'cache', 'rate', [OURS, 'raw']],
      ['The same, each a page of 100 entities', 'cache-page', 'rate', [OURS, 'raw']],
      ['`getOrLoadMany` of 100 keys, half missing, beside reads in a row', 'cache-many', 'speedUp', [OURS]],
      ['The same for 10,000 keys, beside 1,000', 'cache-many', 'growth', [OURS]],
      ['Hits in memory with `near`, 64 callers', 'near', 'rate', NEAR],
      ['Writes after which another process read the old value', 'near-stale', 'staleReads', NEAR],
      ['Round trips that near copies add to a put', 'near-write', 'addedTrips', ['ours-near']],
    ],
  },
};

/** By workload, the contenders and the most rounds that these tables need. */
export function needsOf(names) {
  const needs = {};
  for (const { rows, rounds = Infinity } of names.map((name) => PUBLISHED[name])) {
    for (const [, workload, , contenders] of rows)
      needs[workload] = { rounds, contenders: [...(needs[workload]?.contenders ?? []), ...contenders] };
  }
  return needs;
}

export function publishedTable(name, results) {
  const { columns, rows } = PUBLISHED[name];
  const headings = columns?.map((each) => CONTENDERS[each].heading ?? CONTENDERS[each].label);
  return [
    ['', ...(headings ?? ['nestjs-redisson', 'Beside'])],
    ...rows.map(([label, workload, metric, contenders]) => {
      const { unit, higherIsBetter } = METRICS[metric];
      const value = (contender) => results[workload][contender][metric].median;
      const cell = (contender) => formatMetric(metric, value(contender)) + unit;
      if (columns) return [label, ...columns.map((each) => (contenders.includes(each) ? cell(each) : ''))];
      const [ours, ...others] = contenders;
      const [best] = others.sort((a, b) => (higherIsBetter ? -1 : 1) * (value(a) - value(b)));
      return [
        label,
        cell(ours),
        best ? `${cell(best)} (${best === OURS ? '`withLock`' : CONTENDERS[best].label})` : '',
      ];
    }),
  ];
}
