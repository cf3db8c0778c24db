import type { PatternName } from './patterns.js';
import { type Schedule, slowReader, slowWriter, stampede, writeThenExpire } from './schedules.js';

export interface Scenario {
  group: string;
  title: string;
  story: string;
  pattern: PatternName;
  schedule: Schedule;
}

export const SCENARIOS = {
  'double-write': {
    group: 'Double write',
    title: 'No lock',
    story: 'Writer 1 stalls between the database and the cache. Writer 2 sets a newer price meanwhile.',
    pattern: 'double-write',
    schedule: slowWriter,
  },
  'locked-double-write': {
    group: 'Double write',
    title: '@Locked',
    story: 'Writer 1 stalls between the database and the cache. Writer 2 has to wait for the lock.',
    pattern: 'locked-double-write',
    schedule: slowWriter,
  },
  'cache-put': {
    group: 'Double write',
    title: '@CachePut',
    story:
      'Writer 1 stalls between the database and the cache. Writer 2 waits its turn, and a hit takes no lock.',
    pattern: 'cache-put',
    // The cache's own lock for writers reports no waits.
    schedule: (stage) => slowWriter(stage, 'call'),
  },
  invalidation: {
    group: 'Invalidation',
    title: 'No lock',
    story: 'Reader 1 loads the row and stalls. The writer sets a new price and deletes the entry meanwhile.',
    pattern: 'invalidation',
    schedule: slowReader,
  },
  'locked-invalidation': {
    group: 'Invalidation',
    title: 'Read/write lock',
    story: 'Reader 1 loads the row and stalls. Reader 2 runs alongside it, but the writer has to wait.',
    pattern: 'locked-invalidation',
    schedule: (stage) => slowReader(stage, { withCompany: true }),
  },
  'cache-evict': {
    group: 'Invalidation',
    title: '@CacheEvict',
    story:
      'Reader 1 loads the row and stalls. The writer does not wait, and the overtaken load is never stored.',
    pattern: 'cache-evict',
    schedule: async (stage) => {
      await slowReader(stage);
      await stage.play('Reader 2', 'B');
    },
  },
  expiry: {
    group: 'Expiry only',
    title: 'TTL of 2 s',
    story: 'The writer leaves the cache alone. Readers get the old price until the entry expires.',
    pattern: 'expiry',
    schedule: writeThenExpire,
  },
  stampede: {
    group: 'Stampede',
    title: 'No protection',
    story: '200 readers find the cache cold while the database is slow. Each loads the row for itself.',
    pattern: 'invalidation',
    schedule: stampede,
  },
  'cached-stampede': {
    group: 'Stampede',
    title: '@Cached',
    story: '200 readers find the cache cold while the database is slow. One loads the row for all.',
    pattern: 'cache-evict',
    schedule: stampede,
  },
} satisfies Record<string, Scenario>;

export type ScenarioName = keyof typeof SCENARIOS;
