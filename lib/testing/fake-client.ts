import { type Command, Redis } from 'ioredis';
import { RedissonClient } from '../client.js';
import { checkName, checkOptions, toFlag } from '../core/arguments.js';
import { InvalidArgumentError } from '../core/errors.js';
import type { Hold } from '../core/holds/hold.js';
import type { ActiveLease } from '../core/holds/lease.js';
import type { RedissonOptions } from '../options.js';
import type { LockInfo } from '../primitives/inspection/inspection.js';
import type { LeaderElection } from '../primitives/leader-election/leader-election.js';
import type { Lock, LockVariant } from '../primitives/lock/lock.js';
import type {
  PermitExpirableSemaphore,
  PermitSemaphoreOptions,
} from '../primitives/permit-semaphore/permit-semaphore.js';
import { FakeCandidate } from './fake-candidate.js';
import { MemoryStore } from './memory-store.js';

export function unsupported(what: string): InvalidArgumentError {
  return new InvalidArgumentError(
    `FakeRedissonClient does not support ${what}. Mock that call, or test against a real Redis.`,
  );
}

/** An ioredis client that can be injected and spied on, and never opens a socket. */
class NoRedis extends Redis {
  constructor() {
    super({ lazyConnect: true });
  }

  override connect(): Promise<never> {
    return Promise.reject(unsupported('connections to Redis'));
  }

  override duplicate(): never {
    throw unsupported('connections to Redis');
  }

  override sendCommand(command: Command): unknown {
    command.reject(unsupported(`the Redis command ${command.name.toUpperCase()}`));
    return command.promise;
  }
}

export interface FakeRedissonOptions extends Pick<
  RedissonOptions,
  'name' | 'waitTime' | 'mapHttpErrors' | 'abortOnDisconnect' | 'logger'
> {
  /** Make rate limiters count, by `Date.now()`. Default: every call passes. */
  countRates?: boolean;
}

/** A test double: the real classes, over memory instead of Redis. */
export class FakeRedissonClient extends RedissonClient {
  readonly #store: MemoryStore;

  constructor(options?: FakeRedissonOptions);
  /** @internal Clients with one store behave like processes with one Redis. */
  constructor(options: RedissonOptions, store: MemoryStore);
  constructor(options: FakeRedissonOptions = {}, shared?: MemoryStore) {
    if (!shared)
      checkOptions(
        options,
        ['name', 'waitTime', 'mapHttpErrors', 'abortOnDisconnect', 'logger', 'countRates'],
        'FakeRedissonClient',
      );
    const { countRates = false, ...settings } = options;
    const store = shared ?? new MemoryStore(toFlag(countRates, 'countRates'));
    // A lease so long that a test's fake timers cannot run it out.
    super({ lockWatchdogTimeout: '100y', shutdownTimeout: 0, ...settings, client: new NoRedis() }, store);
    RedissonClient.runtimeOf(this).transport.close();
    this.#store = store;
  }

  /** The name of each lock, permit, rate limit and election granted so far, in order. Re-entry adds none. */
  get taken(): string[] {
    return [...this.#store.messages.taken];
  }

  /** The names that are held now. */
  get held(): string[] {
    return [...new Set(this.#store.held.map(({ lockable }) => lockable.name))];
  }

  /** As if another process had taken `name`: its holds are lost, and calls are refused without waiting. */
  makeBusy(name: string): void {
    this.#setFault(checkName(name), 'busy');
  }

  /** Holds on `name` are lost now, and later ones as their work begins. */
  makeLost(name: string): void {
    this.#setFault(checkName(name), 'lost');
  }

  /** Undoes `makeBusy` and `makeLost`. */
  restore(name: string): void {
    this.#store.messages.faults.delete(checkName(name));
  }

  /** Restores every name, and empties `taken`, the caches, the counted rates, the semaphores and the latches. */
  reset(): void {
    this.#store.reset();
  }

  /** @internal */
  override async connect(): Promise<void> {}

  /** @internal */
  override async ping(): Promise<void> {}

  /** @internal */
  override getLockVariant(names: readonly string[], variant: LockVariant): Lock {
    return this.#withLosses(super.getLockVariant(names, variant), 'withLock', 'lock', 'tryLock');
  }

  /** @internal */
  override getPermitExpirableSemaphore(
    name: string,
    options: PermitSemaphoreOptions,
  ): PermitExpirableSemaphore {
    return this.#withLosses(
      super.getPermitExpirableSemaphore(name, options),
      'withPermit',
      'acquire',
      'tryAcquire',
    );
  }

  /** @internal */
  override getLeaderElection(name: string): LeaderElection {
    return new FakeCandidate(
      RedissonClient.runtimeOf(this).holds,
      this.#store,
      checkName(name, 'The election name'),
    );
  }

  /** @internal */
  override inspect(): Promise<LockInfo> {
    return Promise.reject(unsupported('inspect()'));
  }

  /** @internal */
  override listLocks(): Promise<LockInfo[]> {
    return Promise.reject(unsupported('listLocks()'));
  }

  #setFault(name: string, fault: 'busy' | 'lost'): void {
    this.#store.messages.faults.set(name, fault);
    for (const { lease } of this.#store.evict(name)) (lease as ActiveLease).lose(`the test made it ${fault}`);
  }

  /** Applies `makeLost` once the caller has the hold, since one that is lost earlier is never handed out. */
  #withLosses<T extends object>(guard: T, around: keyof T, ...bare: (keyof T)[]): T {
    type Method = (...args: unknown[]) => Promise<Hold | null>;
    const methods = guard as Record<keyof T, Method>;
    const begin = (hold: Hold | null): Hold | null => {
      for (const name of hold?.names ?? [])
        if (this.#store.messages.faults.get(name) === 'lost') this.makeLost(name);
      return hold;
    };
    const run = methods[around].bind(guard);
    methods[around] = (fn, options) =>
      run(typeof fn === 'function' ? (hold: Hold) => fn(begin(hold)) : fn, options);
    for (const name of bare) {
      const take = methods[name].bind(guard);
      methods[name] = (options) => take(options).then(begin);
    }
    return guard;
  }
}
