import { judgeAvailability, judgeFreshness, judgeLastRead, judgeStampede } from './cache-judges.js';
import type { Scenario } from './scenario.js';
import {
  copyThenWrite,
  listThenWrite,
  readBeforeCommit,
  readDuringOutage,
  slowReader,
  slowWriter,
  stampede,
  writeThenExpire,
} from './schedules.js';

const judgeList = judgeLastRead({
  missed: 'missed the list, which has a key of its own.',
  reached: 'reached the list too, because the list has the teapot’s tag.',
});

const judgeCopies = judgeLastRead({
  missed: 'reached only replica B. Replica A never hears of the write.',
  reached: 'waited until replica A had dropped its copy, and only then did the write run.',
});

export const CACHE_SCENARIOS = {
  'double-write': {
    group: 'Double write',
    title: 'No lock',
    wrong: true,
    story: 'Writer 1 stalls between the database and the cache. Writer 2 sets a newer price meanwhile.',
    pattern: 'double-write',
    marked: ['return this.cache.set(product)'],
    judge: judgeFreshness,
    schedule: slowWriter,
  },
  'locked-double-write': {
    group: 'Double write',
    title: '@Locked',
    story: 'Writer 1 stalls between the database and the cache. Writer 2 has to wait for the lock.',
    pattern: 'locked-double-write',
    marked: ['@Locked('],
    judge: judgeFreshness,
    schedule: slowWriter,
  },
  'cache-put': {
    group: 'Double write',
    title: '@CachePut',
    story:
      'Writer 1 stalls between the database and the cache. Writer 2 waits its turn, and a hit takes no lock.',
    pattern: 'cache-put',
    marked: ['@Cached(', '@CachePut('],
    cache: 'products',
    judge: judgeFreshness,
    schedule: slowWriter,
  },
  invalidation: {
    group: 'Invalidation',
    title: 'No lock',
    wrong: true,
    story: 'Reader 1 loads the row and stalls. The writer sets a new price and deletes the entry meanwhile.',
    pattern: 'invalidation',
    marked: ['this.cache.set('],
    judge: judgeFreshness,
    schedule: slowReader,
  },
  'locked-invalidation': {
    group: 'Invalidation',
    title: 'Read/write lock',
    story: 'Reader 1 loads the row and stalls. Reader 2 runs alongside it, but the writer has to wait.',
    pattern: 'locked-invalidation',
    marked: ['@ReadLocked(', '@WriteLocked('],
    judge: judgeFreshness,
    schedule: (stage) => slowReader(stage, { withCompany: true }),
  },
  'cache-evict': {
    group: 'Invalidation',
    title: '@CacheEvict',
    story:
      'Reader 1 loads the row and stalls. The writer does not wait, and the overtaken load is never stored.',
    pattern: 'cache-evict',
    marked: ['@Cached(', '@CacheEvict('],
    cache: 'products',
    judge: judgeFreshness,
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
    marked: ['TTL_MS'],
    judge: judgeFreshness,
    schedule: writeThenExpire,
  },
  stampede: {
    group: 'Stampede',
    title: 'No protection',
    wrong: true,
    story: '200 readers find the cache cold while the database is slow. Each loads the row for itself.',
    pattern: 'stampede',
    marked: ['this.products.find('],
    judge: judgeStampede,
    schedule: stampede,
  },
  'cached-stampede': {
    group: 'Stampede',
    title: '@Cached',
    story: '200 readers find the cache cold while the database is slow. One loads the row for all.',
    pattern: 'shared-load',
    marked: ['@Cached('],
    cache: 'products',
    judge: judgeStampede,
    schedule: stampede,
  },
  'evict-unfollowed': {
    group: 'Eviction in a transaction',
    title: 'Not followed',
    wrong: true,
    story:
      'The writer updates, evicts and stalls before the commit. The database client was made outside Nest, so the library does not know of the transaction.',
    pattern: 'evict-unfollowed',
    marked: ['new Database()'],
    cache: 'products',
    judge: judgeFreshness,
    schedule: readBeforeCommit,
  },
  'evict-in-transaction': {
    group: 'Eviction in a transaction',
    title: 'The default',
    story:
      'The writer updates, evicts and stalls before the commit. The database client is a Nest provider, so the library lets nobody cache the row until the transaction ends.',
    pattern: 'evict-in-transaction',
    marked: ['db: Database'],
    cache: 'products',
    judge: judgeFreshness,
    schedule: readBeforeCommit,
  },
  'untagged-list': {
    group: 'Cached list',
    title: 'Evict by key',
    wrong: true,
    story: 'Reader 1 caches a list that shows the teapot. The writer sets a new price and evicts the teapot.',
    pattern: 'untagged-list',
    marked: ['@CacheEvict('],
    judge: judgeList,
    schedule: listThenWrite,
  },
  'tagged-list': {
    group: 'Cached list',
    title: 'Evict by tag',
    story: 'Reader 1 caches a list, tagged with each product in it. The writer evicts the teapot’s tag.',
    pattern: 'tagged-list',
    marked: ['tags:', '@CacheEvictTags('],
    judge: judgeList,
    schedule: listThenWrite,
  },
  'in-process': {
    group: 'Cache in memory',
    title: 'A plain Map',
    wrong: true,
    story:
      'Reader 1 reads until replica A has the teapot in memory. The writer sets a new price on replica B.',
    pattern: 'in-process',
    marked: ['this.copies.delete('],
    judge: judgeCopies,
    schedule: copyThenWrite,
  },
  'near-cache': {
    group: 'Cache in memory',
    title: 'Near cache',
    story:
      'Reader 1 reads until replica A has the teapot in memory. The writer, on B, makes A drop that copy.',
    pattern: 'near-cache',
    marked: ['near:', '@Cached(', '@CacheEvict('],
    judge: judgeCopies,
    schedule: copyThenWrite,
  },
  'fresh-only': {
    group: 'Database outage',
    title: 'TTL alone',
    wrong: true,
    story:
      'Reader 1 caches the teapot for 1 s. The database goes down, the entry expires, and Reader 2 comes.',
    pattern: 'fresh-only',
    marked: ['@Cached('],
    cache: 'catalogue',
    judge: judgeAvailability,
    schedule: readDuringOutage,
  },
  'stale-if-error': {
    group: 'Database outage',
    title: 'staleIfError',
    story: 'The database goes down and the entry expires. Redis keeps it for readers whose load fails.',
    pattern: 'stale-if-error',
    marked: ['staleIfError:'],
    cache: 'catalogue',
    judge: judgeAvailability,
    schedule: readDuringOutage,
  },
} satisfies Record<string, Scenario>;
