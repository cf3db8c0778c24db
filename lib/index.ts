export { RedissonClient } from './client.js';

export type { Duration } from './core/arguments.js';
export {
  ClientClosedError,
  DeadlockError,
  InvalidArgumentError,
  LimitExceededError,
  LockLostError,
  LockNotAcquiredError,
  LockUpgradeError,
  RedissonError,
  type RedissonErrorCode,
  RedisUnavailableError,
  ResultUnavailableError,
  StaleSnapshotError,
} from './core/errors.js';
export type { CacheCallEvent, CacheEvent, CallEvent, PrimitiveKind, RedissonEvents } from './core/events.js';
export type { HoldOptions } from './core/holds/acquisition.js';
export { currentHold, type Hold } from './core/holds/hold.js';
export type { Holder } from './diagnosis/holders.js';
export type { RedissonLogger } from './core/log.js';
export type { RedisCredentials, RedissonOptions, ReplicaSyncOptions } from './options.js';
export type { WaitOptions } from './core/waiting/call.js';
export type { PermitOptions } from './primitives/permits.js';

export { detached, unitOfWork, type UnitOfWorkContext } from './transactions/unit-of-work.js';

export type { LockInfo, LockWaiter } from './primitives/inspection/inspection.js';
export type { CountDownLatch } from './primitives/latch/latch.js';
export type { LeaderElection } from './primitives/leader-election/leader-election.js';
export type { FencedHold, FencedLockOptions, Lock, ReadWriteLock } from './primitives/lock/lock.js';
export type {
  PermitExpirableSemaphore,
  PermitHoldOptions,
  PermitSemaphoreOptions,
} from './primitives/permit-semaphore/permit-semaphore.js';
export type { RateLimit } from './primitives/rate-limiter/multi-limiter.js';
export type { Consumption, RateLimiter, RateLimiterOptions } from './primitives/rate-limiter/rate-limiter.js';
export type { Semaphore } from './primitives/semaphore/semaphore.js';

export type { Cache } from './cache/cache.js';
export type { NearOptions } from './cache/near/settings.js';
export type { CacheOptions } from './cache/settings.js';
export type { CacheKey, EntryOptions } from './cache/tags.js';
export type { OnceOptions, OnceRunner } from './once/once.js';
export { type Codec, richCodec } from './cache/codec.js';

export {
  CacheClear,
  Cached,
  type CachedOptions,
  CacheEvict,
  CacheEvictTags,
  CachePut,
} from './nest/decorators/cache.decorators.js';
export {
  Locked,
  type LockedOptions,
  ReadLocked,
  type ReadLockedOptions,
  WriteLocked,
} from './nest/decorators/locked.decorator.js';
export { Once, type OnceMethodOptions } from './nest/decorators/once.decorator.js';
export { Idempotent, type IdempotentOptions } from './nest/decorators/idempotent.decorator.js';
export { OncePerTick, type OncePerTickOptions } from './nest/decorators/once-per-tick.decorator.js';
export { OnOneInstance } from './nest/decorators/on-one-instance.decorator.js';
export { RateLimited, type RateLimitedOptions } from './nest/decorators/rate-limited.decorator.js';
export { UnitOfWork } from './nest/decorators/unit-of-work.decorator.js';
export { toHttpException } from './nest/errors/answers.js';
export type { GuardDecorator } from './nest/guard-method.js';
export { type RedissonHealth, RedissonHealthIndicator } from './nest/redisson.health.js';
export { type RedissonAsyncOptions, RedissonModule } from './nest/redisson.module.js';
export { getRedissonToken, InjectRedis, InjectRedisson, REDIS_CONNECTION } from './nest/tokens.js';
