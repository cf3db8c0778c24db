import type { Cluster, Redis } from 'ioredis';
import { type Cache, ConsistentCache } from './cache/cache.js';
import type { CacheOptions } from './cache/settings.js';
import { checkName, checkOptions, toFlag } from './core/arguments.js';
import type { Lockable } from './core/holds/lockable.js';
import type { Log } from './core/log.js';
import type { WaitOptions } from './core/waiting/call.js';
import { type OnceOptions, type OnceRunner, OnceSettings, RecordedOnce } from './once/once.js';
import type { RedissonOptions } from './options.js';
import { inspectLock, listLocks, type LockInfo } from './primitives/inspection/inspection.js';
import { type CountDownLatch, countDownLatch } from './primitives/latch/latch.js';
import { Candidate, type LeaderElection } from './primitives/leader-election/leader-election.js';
import {
  checkLockNames,
  type FencedHold,
  type FencedLockOptions,
  type Lock,
  type LockVariant,
  NamedLock,
  type ReadWriteLock,
  styleOf,
} from './primitives/lock/lock.js';
import {
  type PermitExpirableSemaphore,
  permitSemaphore,
  type PermitSemaphoreOptions,
  toLimit,
} from './primitives/permit-semaphore/permit-semaphore.js';
import { MultiCounter, type Part, type RateLimit, toPart } from './primitives/rate-limiter/multi-limiter.js';
import {
  Limiter,
  type RateLimiter,
  type RateLimiterOptions,
  toRate,
} from './primitives/rate-limiter/rate-limiter.js';
import { countingSemaphore, type Semaphore } from './primitives/semaphore/semaphore.js';
import type { HitReply, ThrottleRule } from './primitives/throttle.js';
import { Ticks, type TickSettings } from './primitives/ticks/ticks.js';
import { Runtime } from './runtime.js';
import { redisStore, type Store } from './store.js';

/** An app can load both the ESM and the CommonJS build, and each must know the other's clients. */
const RUNTIME = Symbol.for('nestjs-redisson.runtime');

/** Makes locks, synchronizers and caches. Making one costs no call to Redis. */
export class RedissonClient {
  // Truly private, so that logging a service that has the client prints no password.
  readonly #runtime: Runtime;
  readonly #store: Store;

  /** Checks the options, and connects at the first use. */
  constructor(options?: RedissonOptions);
  /** @internal */
  constructor(options: RedissonOptions, store: Store);
  constructor(options: RedissonOptions = {}, store?: Store) {
    this.#runtime = new Runtime(options, store?.messages);
    this.#store = store ?? redisStore(this.#runtime);
  }

  /** @internal */
  static runtimeOf(client: RedissonClient): Runtime {
    return client[RUNTIME]();
  }

  /** @internal */
  static [Symbol.hasInstance](value: unknown): boolean {
    if (this === RedissonClient) return typeof value === 'object' && value !== null && RUNTIME in value;
    return Function.prototype[Symbol.hasInstance].call(this, value);
  }

  /** @internal */
  [RUNTIME](): Runtime {
    return this.#runtime;
  }

  /** @internal */
  get log(): Log {
    return this.#runtime.log;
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

  /**
   * Refuses new calls, gives holders `shutdownTimeout` to finish, releases the rest, and disconnects.
   * A `leaseTime` hold with no code running under it is left to expire.
   */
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

  /** Each hold has a `fencingToken` greater than any before it. A list of names makes it a multi-lock. */
  getFencedLock(name: string | readonly string[], options: FencedLockOptions = {}): Lock<FencedHold> {
    checkOptions(options, ['tokenTtl', 'fair'], "The fenced lock's configuration");
    const variant = { fenced: true, tokenTtl: options.tokenTtl, fair: toFlag(options.fair ?? false, 'fair') };
    return this.getLockVariant([name].flat(), variant) as Lock<FencedHold>;
  }

  /** Takes all the names or none. */
  getMultiLock(...names: string[]): Lock {
    return this.getLockVariant(names, {});
  }

  /** @internal Any combination of the kinds above, as the decorators offer them. */
  getLockVariant(names: readonly string[], variant: LockVariant): Lock {
    const style = styleOf(variant);
    const use = variant.fenced ? 'fenced' : 'plain';
    const lockables = checkLockNames(names).map((name) => this.#store.lock(name, style, use));
    return new NamedLock(this.#runtime.holds, lockables, variant);
  }

  getSemaphore(name: string): Semaphore {
    const store = this.#store.semaphore(checkName(name, 'The semaphore name'));
    return countingSemaphore(name, this.#runtime.queues, store);
  }

  getPermitExpirableSemaphore(name: string, options: PermitSemaphoreOptions): PermitExpirableSemaphore {
    const lockable = this.#store.permits(checkName(name, 'The semaphore name'), toLimit(options));
    return permitSemaphore(this.#runtime.holds, lockable);
  }

  getCountDownLatch(name: string): CountDownLatch {
    return countDownLatch(name, this.#runtime.queues, this.#store.latch(checkName(name, 'The latch name')));
  }

  getRateLimiter(name: string, options: RateLimiterOptions): RateLimiter {
    checkName(name, 'The limiter name');
    const rate = toRate(options);
    return Limiter.of(name, rate, this.#runtime.queues, this.#store.limiter(name, rate));
  }

  /** Charges all the limits or none. */
  getMultiLimiter(...limits: RateLimit[]): RateLimiter {
    return this.#multiCounter(limits.map(toPart)).toLimiter(this.#runtime.queues);
  }

  /** @internal Waits for one permit of these limits, and resolves to the way to give it back. */
  async chargeLimits(parts: Part[], options: WaitOptions): Promise<() => Promise<unknown>> {
    const counter = this.#multiCounter(parts);
    await counter.toLimiter(this.#runtime.queues).acquire(options);
    return counter.refund;
  }

  #multiCounter(parts: Part[]): MultiCounter {
    return new MultiCounter(parts, (name, rate) => this.#store.limiter(name, rate));
  }

  /** @internal Counts one request for @nestjs/throttler. */
  throttle(name: string, rule: ThrottleRule): Promise<HitReply> {
    return this.#store.throttle(name).hit(this.#runtime.holds.identity.next(), rule);
  }

  getCache<T = unknown>(name: string, options: CacheOptions<T>): Cache<T> {
    return this.openCache(name, options);
  }

  /** @internal For a decorated method, which learns its own classes. */
  openCache<T>(name: string, options: CacheOptions<T>, method?: string): Cache<T> {
    const store = this.#store.cache(checkName(name, 'The cache name'));
    return new ConsistentCache(name, options, this.#runtime.holds, store, method);
  }

  /** Runs work once for each key. */
  getOnce<T = unknown>(name: string, options: OnceOptions<T>): OnceRunner<T> {
    return this.openOnce(checkName(name, 'The name'), new OnceSettings(options, name));
  }

  /** @internal With settings that are already checked. */
  openOnce<T>(name: string, settings: OnceSettings<T>): OnceRunner<T> {
    return new RecordedOnce(name, settings, this.#runtime.holds, (entry, caller) => [
      this.#ownLock(`once:${entry}`),
      this.#store.record(entry, caller),
    ]);
  }

  /** @internal The ticks of a scheduled job. */
  getTicks(name: string, settings: TickSettings): Ticks {
    return new Ticks(name, settings, this.#runtime.holds, this.#store.ticks(name), (lock) =>
      this.#ownLock(lock),
    );
  }

  #ownLock(name: string): Lockable {
    return this.#store.lock(`nestjs-redisson:lock:${name}`, 'write', 'own');
  }

  /** A new candidate. The leader holds the lock `name`. */
  getLeaderElection(name: string): LeaderElection {
    return new Candidate(
      this.#runtime.holds,
      this.#store.lock(checkName(name, 'The election name'), 'write', 'plain'),
    );
  }

  /** Who holds the lock, and who waits for it. */
  async inspect(name: string): Promise<LockInfo> {
    return inspectLock(this.#runtime.transport, this.#runtime.keys, checkName(name, 'The lock name'));
  }

  /** Every lock that this library or Java Redisson holds under the prefix. It scans the keyspace. */
  listLocks(): Promise<LockInfo[]> {
    return listLocks(this.#runtime.transport, this.#runtime.keys);
  }
}
