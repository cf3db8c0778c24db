// An adapter exports `open(address, options)`, which gives those of these that its library has:
//   withLock(name, body), withReadLock(name, body), tryLock(name, waitTime), keyOf(name)
//   limiter(name, rate, seconds) -> () => Promise<boolean>
//   transaction(id)
//   throttlerStorage, for @nestjs/throttler
//   cache(load) -> { fill(key), read(key), write(key, value) }
// `options.lease` asks for a renewed lease of that many milliseconds.
// A process imports only its own adapter: AsyncLocalStorage slows every promise of a process that uses it.

export const OURS = 'ours';

const PIPELINED = { redis: { enableAutoPipelining: true } };
// A connection for each task, so that every waiter queues in the database.
const POOLED = { connections: 16 };

export const CONTENDERS = {
  [OURS]: { role: 'ours', adapter: 'nestjs-redisson', label: 'nestjs-redisson' },
  'ours-decorator': { role: 'ours', adapter: 'nestjs-redisson-decorator', label: 'nestjs-redisson @Locked' },
  'ours-replica': {
    role: 'ours',
    store: 'replicated',
    adapter: 'nestjs-redisson',
    label: 'nestjs-redisson, with a replica close by',
    heading: 'Replica close by',
  },
  'ours-far-replica': {
    role: 'ours',
    store: 'replicatedAfar',
    adapter: 'nestjs-redisson',
    label: 'nestjs-redisson, with a replica 1 ms away',
    heading: 'Replica 1 ms away',
  },
  'ours-crash-timeout': {
    role: 'ours',
    adapter: 'nestjs-redisson',
    label: 'nestjs-redisson, crashTimeout',
    options: { client: { crashTimeout: '1s' } },
  },
  'ours-near': {
    role: 'ours',
    adapter: 'nestjs-redisson',
    label: 'nestjs-redisson, near',
    options: { near: { maxEntries: 10_000 } },
  },
  bentocache: { role: 'peer', adapter: 'bentocache', label: 'bentocache' },
  'redis-semaphore': { role: 'peer', adapter: 'redis-semaphore', label: 'redis-semaphore' },
  'redis-semaphore-tuned': {
    role: 'peer',
    adapter: 'redis-semaphore',
    label: 'redis-semaphore, tuned',
    options: { ...PIPELINED, retryInterval: 25 },
  },
  verrou: { role: 'peer', adapter: 'verrou', label: '@verrou/core' },
  redlock: { role: 'peer', adapter: 'redlock', label: '@sesamecare-oss/redlock' },
  'node-redisson': { role: 'peer', adapter: 'node-redisson', label: 'node-redisson' },
  murlock: { role: 'peer', adapter: 'murlock', label: 'murlock' },
  'rate-limiter-flexible': { role: 'peer', adapter: 'rate-limiter-flexible', label: 'rate-limiter-flexible' },
  'rate-limiter-flexible-tuned': {
    role: 'peer',
    adapter: 'rate-limiter-flexible',
    label: 'rate-limiter-flexible, tuned',
    options: PIPELINED,
  },
  'nest-lab': { role: 'peer', adapter: 'nest-lab-throttler', label: '@nest-lab/throttler-storage-redis' },
  'nest-lab-tuned': {
    role: 'peer',
    adapter: 'nest-lab-throttler',
    label: '@nest-lab/throttler-storage-redis, tuned',
    options: PIPELINED,
  },
  postgres: {
    role: 'peer',
    store: 'postgres',
    adapter: 'postgres',
    label: 'PostgreSQL advisory lock',
    heading: 'PostgreSQL',
    options: POOLED,
  },
  'typeorm-followed': {
    role: 'ours',
    store: 'postgres',
    adapter: 'typeorm',
    label: 'TypeORM, followed',
    options: { isFollowed: true },
  },
  typeorm: { role: 'limit', store: 'postgres', adapter: 'typeorm', label: 'without the module' },
  mariadb: { role: 'peer', store: 'mariadb', adapter: 'mariadb', label: 'MariaDB row lock', options: POOLED },
  zookeeper: { role: 'peer', store: 'zookeeper', adapter: 'zookeeper', label: 'ZooKeeper lock recipe' },
  raw: { role: 'limit', adapter: 'raw', label: 'raw commands' },
  'no-lock': { role: 'limit', adapter: 'no-lock', label: 'no lock, one task', heading: 'No lock' },
};

// Tuning redis-semaphore changes nothing about how many renewals it sends.
export const RENEWING_PEERS = ['redis-semaphore', 'redlock', 'node-redisson'];
export const OTHER_STORES = ['postgres', 'mariadb', 'zookeeper'];
export const LOCK_PEERS = [...RENEWING_PEERS, 'redis-semaphore-tuned', 'verrou', 'murlock'];
