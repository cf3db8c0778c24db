import type { Cache } from '../cache/cache.js';
import type { CacheOptions } from '../cache/settings.js';
import { RedissonClient } from '../client.js';
import { checkName, checkOptions } from '../core/arguments.js';
import type { RedissonOptions } from '../core/options.js';
import type { LockInfo } from '../primitives/inspection/inspection.js';
import type { CountDownLatch } from '../primitives/latch/latch.js';
import type { LeaderElection } from '../primitives/leader-election/leader-election.js';
import { checkLockNames, type Lock, type LockVariant } from '../primitives/lock/lock.js';
import type {
  PermitExpirableSemaphore,
  PermitSemaphoreOptions,
} from '../primitives/permit-semaphore/permit-semaphore.js';
import type { RateLimiter, RateLimiterOptions } from '../primitives/rate-limiter/rate-limiter.js';
import type { Semaphore } from '../primitives/semaphore/semaphore.js';
import { fakeCache } from './fake-cache.js';
import { fakeElection, fakeLock, fakePermitSemaphore, fakeRateLimiter } from './fake-primitives.js';
import { Ledger } from './ledger.js';
import { NoRedis, unsupported } from './unsupported.js';

export type FakeRedissonOptions = Pick<RedissonOptions, 'waitTime' | 'mapHttpErrors' | 'logger'>;

/** A test double: one process, no Redis, and no rates or cache lifetimes. Holds and re-entry are the real ones. */
export class FakeRedissonClient extends RedissonClient {
  readonly #ledger: Ledger;
  readonly #caches = new Map<string, Map<string, string>>();

  constructor(options: FakeRedissonOptions = {}) {
    checkOptions(options, ['waitTime', 'mapHttpErrors', 'logger'], 'FakeRedissonClient');
    // A lease so long that a test's fake timers cannot run it out.
    super({ ...options, client: new NoRedis(), lockWatchdogTimeout: '100y', shutdownTimeout: 0 });
    const runtime = RedissonClient.runtimeOf(this);
    runtime.transport.close();
    this.#ledger = new Ledger(runtime);
  }

  /** The name of each lock, permit, rate limit and election granted so far, in order. Re-entry adds none. */
  get taken(): string[] {
    return [...this.#ledger.taken];
  }

  /** The names that are held now. */
  get held(): string[] {
    return this.#ledger.held();
  }

  /** As if another process had taken `name`: its holds are lost, and calls are refused without waiting. */
  makeBusy(name: string): void {
    this.#ledger.setFault(checkName(name), 'busy');
  }

  /** Holds on `name` are lost now, and later ones as their work begins. */
  makeLost(name: string): void {
    this.#ledger.setFault(checkName(name), 'lost');
  }

  /** Undoes `makeBusy` and `makeLost`. */
  restore(name: string): void {
    this.#ledger.faults.delete(checkName(name));
  }

  /** Restores every name, and empties `taken` and the caches. */
  reset(): void {
    this.#ledger.faults.clear();
    this.#ledger.taken.length = 0;
    for (const entries of this.#caches.values()) entries.clear();
  }

  /** @internal */
  override connect(): Promise<void> {
    return Promise.resolve();
  }

  /** @internal */
  override ping(): Promise<void> {
    return Promise.resolve();
  }

  /** @internal */
  override getLockVariant(names: readonly string[], variant: LockVariant): Lock {
    return fakeLock(this.#ledger, checkLockNames(names), variant);
  }

  /** @internal */
  override getPermitExpirableSemaphore(
    name: string,
    options: PermitSemaphoreOptions,
  ): PermitExpirableSemaphore {
    return fakePermitSemaphore(this.#ledger, checkName(name), options);
  }

  /** @internal */
  override getRateLimiter(name: string, options: RateLimiterOptions): RateLimiter {
    return fakeRateLimiter(this.#ledger, checkName(name), options);
  }

  /** @internal */
  override getLeaderElection(name: string): LeaderElection {
    return fakeElection(this.#ledger, checkName(name));
  }

  /** @internal */
  override getCache<T = unknown>(name: string, options: CacheOptions<T>): Cache<T> {
    if (!this.#caches.has(checkName(name))) this.#caches.set(name, new Map());
    return fakeCache(this.#caches.get(name)!, name, options);
  }

  /** @internal */
  override getSemaphore(): Semaphore {
    throw unsupported('getSemaphore()');
  }

  /** @internal */
  override getCountDownLatch(): CountDownLatch {
    throw unsupported('getCountDownLatch()');
  }

  /** @internal */
  override inspect(): Promise<LockInfo> {
    return Promise.reject(unsupported('inspect()'));
  }

  /** @internal */
  override listLocks(): Promise<LockInfo[]> {
    return Promise.reject(unsupported('listLocks()'));
  }
}
