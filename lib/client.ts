import type { Cluster, Redis } from 'ioredis';
import { type Cache, RedisCache } from './cache/cache.js';
import type { CacheOptions } from './cache/settings.js';
import { checkName, checkOptions } from './core/arguments.js';
import type { RedissonOptions } from './core/options.js';
import { Runtime } from './core/runtime.js';
import { inspectLock, listLocks, type LockInfo } from './primitives/inspection/inspection.js';
import { type CountDownLatch, RedisLatch } from './primitives/latch/latch.js';
import { type LeaderElection, RedisLeaderElection } from './primitives/leader-election/leader-election.js';
import {
  checkLockNames,
  type FencedHold,
  type FencedLockOptions,
  type Lock,
  type LockVariant,
  type ReadWriteLock,
  RedisLock,
} from './primitives/lock/lock.js';
import {
  type PermitExpirableSemaphore,
  type PermitSemaphoreOptions,
  RedisPermitSemaphore,
} from './primitives/permit-semaphore/permit-semaphore.js';
import {
  type RateLimiter,
  type RateLimiterOptions,
  RedisRateLimiter,
} from './primitives/rate-limiter/rate-limiter.js';
import { RedisSemaphore, type Semaphore } from './primitives/semaphore/semaphore.js';

/** Makes locks, synchronizers and caches. Making one costs no call to Redis. */
export class RedissonClient {
  // Truly private, so that logging a service that has the client prints no password.
  readonly #runtime: Runtime;

  /** Checks the options, and connects at the first use. */
  constructor(options: RedissonOptions = {}) {
    this.#runtime = new Runtime(options);
  }

  /** @internal */
  static runtimeOf(client: RedissonClient): Runtime {
    return client.#runtime;
  }

  /** A connection for your own commands. The library uses others, so blocking it does no harm. */
  get redis(): Redis | Cluster {
    return this.#runtime.redis;
  }

  /** Connects now, and rejects with the cause if Redis cannot be used. */
  connect(): Promise<void> {
    return this.#runtime.connect();
  }

  /** Resolves if Redis answers, and otherwise rejects with the cause. */
  ping(): Promise<void> {
    return this.#runtime.ping();
  }

  /** Refuses new calls, gives holders `shutdownTimeout` to finish, releases the rest, and disconnects. */
  close(): Promise<void> {
    return this.#runtime.close();
  }

  getLock(name: string): Lock {
    return this.getLockVariant([name], {});
  }

  getReadWriteLock(name: string): ReadWriteLock {
    const read = this.getLockVariant([name], { side: 'read' });
    const write = this.getLockVariant([name], { side: 'write' });
    return { name, readLock: () => read, writeLock: () => write };
  }

  /** Grants in order of arrival, across processes. */
  getFairLock(name: string): Lock {
    return this.getLockVariant([name], { fair: true });
  }

  /** Each hold has a `fencingToken` greater than any before it. */
  getFencedLock(name: string, options: FencedLockOptions = {}): Lock<FencedHold> {
    checkOptions(options, ['tokenTtl'], "The fenced lock's configuration");
    return this.getLockVariant([name], { fenced: true, tokenTtl: options.tokenTtl }) as Lock<FencedHold>;
  }

  /** Takes all the names or none. */
  getMultiLock(...names: string[]): Lock {
    return this.getLockVariant(names, {});
  }

  /** @internal Any combination of the kinds above, as the decorators offer them. */
  getLockVariant(names: readonly string[], variant: LockVariant): Lock {
    return new RedisLock(this.#runtime, checkLockNames(names), variant);
  }

  getSemaphore(name: string): Semaphore {
    return new RedisSemaphore(this.#runtime, name);
  }

  getPermitExpirableSemaphore(name: string, options: PermitSemaphoreOptions): PermitExpirableSemaphore {
    return new RedisPermitSemaphore(this.#runtime, name, options);
  }

  getCountDownLatch(name: string): CountDownLatch {
    return new RedisLatch(this.#runtime, name);
  }

  getRateLimiter(name: string, options: RateLimiterOptions): RateLimiter {
    return new RedisRateLimiter(this.#runtime, name, options);
  }

  getCache<T = unknown>(name: string, options: CacheOptions<T>): Cache<T> {
    return new RedisCache(this.#runtime, name, options);
  }

  /** A new candidate. The leader holds the lock `name`. */
  getLeaderElection(name: string): LeaderElection {
    return new RedisLeaderElection(this.#runtime, name);
  }

  /** Who holds the lock, and who waits for it. */
  async inspect(name: string): Promise<LockInfo> {
    return inspectLock(this.#runtime, checkName(name, 'The lock name'));
  }

  /** Every lock that this library or Java Redisson holds under the prefix. It scans the keyspace. */
  listLocks(): Promise<LockInfo[]> {
    return listLocks(this.#runtime);
  }
}
