/** Group, button, verdict and decisive step. */
export const RUNS = [
  ['Double write', 'No lock', 'Stale', 'cache set $20'],
  ['Double write', '@Locked', 'Consistent', 'waits for lock'],
  ['Double write', '@CachePut', 'Consistent', 'waits for its turn to write'],
  ['Invalidation', 'No lock', 'Stale', 'cache set $10'],
  ['Invalidation', 'Read/write lock', 'Consistent', 'waits for lock'],
  ['Invalidation', '@CacheEvict', 'Consistent', 'cache refuses $10'],
  ['Expiry only', 'TTL', 'Healed', 'cache hit'],
  ['Stampede', 'No protection', 'Stampede', 'DB read $10 ×100'],
  ['Stampede', '@Cached', 'One load', 'DB read $10'],
  ['Eviction in a transaction', 'Not followed', 'Stale', 'cache set $10'],
  ['Eviction in a transaction', 'The default', 'Consistent', 'cache refuses $10'],
  ['Cached list', 'Evict by key', 'Stale', 'cache evicts the key'],
  ['Cached list', 'Evict by tag', 'Consistent', 'cache hides the tag'],
  ['Cache in memory', 'A plain Map', 'Stale', 'cache evicts its own copy'],
  ['Cache in memory', 'Near cache', 'Consistent', 'cache hides the key'],
  ['Lock in a transaction', 'Not followed', 'Oversold', 'releases lock'],
  ['Lock in a transaction', 'The default', 'Sold once', 'releases lock'],
  ['Frozen holder', 'Lease alone', 'Overwritten', 'DB write $20'],
  ['Frozen holder', 'Fenced lock', 'Fenced off', 'DB refuses $20'],
  ['Killed holder', 'Lease alone', 'Stuck', 'is killed'],
  ['Killed holder', 'crashTimeout', 'Recovered', 'takes exclusive lock'],
  ['Webhook sent twice', 'No guard', 'Shipped twice', 'DB write: order'],
  ['Webhook sent twice', '@Once', 'Shipped once', 'returns order'],
] as const;

export type Run = (typeof RUNS)[number];
