import type { CacheStore } from '../cache/store.js';
import { ANY_CALLER, type RecordStore } from '../once/store.js';
import type { LatchStore } from '../primitives/latch/store.js';
import type { LockStyle, LockUse } from '../primitives/lock/stored-lock.js';
import type { Counter, Rate } from '../primitives/rate-limiter/store.js';
import type { SemaphoreStore } from '../primitives/semaphore/semaphore.js';
import type { ThrottleStore } from '../primitives/throttle.js';
import { CLAIMED, TAKEN, type TickStore } from '../primitives/ticks/store.js';
import type { Store } from '../store.js';
import { memoryCache } from './memory-cache.js';
import { memoryLatch, memorySemaphore } from './memory-counters.js';
import { MemoryLimiter, memoryThrottle } from './memory-limiter.js';
import { type Holding, type Holdings, MemoryLockable } from './memory-lockable.js';
import { Memory } from './memory.js';

function getOrCreate<T>(map: Map<string, T>, key: string, make: () => T): T {
  if (!map.has(key)) map.set(key, make());
  return map.get(key)!;
}

/** The in-memory store that the fake client uses in place of Redis. */
export class MemoryStore implements Store {
  readonly messages = new Memory();
  readonly holdings: Holdings = new Map();
  private readonly semaphores = new Map<string, SemaphoreStore>();
  private readonly latches = new Map<string, LatchStore>();
  private readonly charges = new Map<string, number[]>();
  private readonly jobs = new Map<string, TickState>();
  private readonly records: Records = new Map();
  private readonly throttles = new Map<string, ThrottleStore>();
  private readonly caches = new Map<string, CacheStore>();

  constructor(private readonly countsRates = false) {}

  /** The unexpired leases, except those on the library's internal locks. */
  get held(): Holding[] {
    const firsts = [...this.holdings.values()].flatMap((byId) => [...byId.values()].slice(0, 1));
    return firsts.flatMap(({ lockable }) => (lockable.visible ? lockable.live : []));
  }

  /** Takes the name away from its holders, as an eviction from Redis would, and returns what they had. */
  evict(name: string): Holding[] {
    const evicted = this.held.filter(({ lockable }) => lockable.name === name);
    for (const { lockable, lease } of evicted) lockable.release(lease);
    return evicted;
  }

  reset(): void {
    this.messages.faults.clear();
    for (const map of [this.throttles, this.jobs, this.records]) map.clear();
    for (const list of [this.messages.taken, ...this.charges.values()]) list.length = 0;
    for (const cache of this.caches.values()) void cache.clear();
    for (const counter of [...this.semaphores.values(), ...this.latches.values()]) void counter.delete();
  }

  lock(name: string, style: LockStyle, use: LockUse): MemoryLockable {
    const mode = style === 'read' ? 'shared' : 'exclusive';
    const lock = new MemoryLockable(this.messages, this.holdings, name, `lock ${name}`, mode);
    return Object.assign(lock, { fair: style === 'fair', keepsHistory: use !== 'own' });
  }

  permits(name: string, limit: number): MemoryLockable {
    return new MemoryLockable(this.messages, this.holdings, name, `permits ${name}`, 'pooled', limit);
  }

  semaphore(name: string): SemaphoreStore {
    return getOrCreate(this.semaphores, name, () => memorySemaphore(this.messages, name));
  }

  latch(name: string): LatchStore {
    return getOrCreate(this.latches, name, () => memoryLatch(this.messages, name));
  }

  limiter(name: string, rate: Rate): Counter {
    const key = `${rate.per} ${rate.burst === undefined} ${name}`;
    const charges = this.countsRates ? getOrCreate(this.charges, key, () => []) : undefined;
    return new MemoryLimiter(this.messages, name, key, rate, charges);
  }

  ticks(name: string): TickStore {
    return memoryTicks(() => getOrCreate(this.jobs, name, () => ({ seen: new Set(), due: new Map() })));
  }

  record(entry: string, caller: string): RecordStore {
    return memoryRecord(this.records, entry, caller);
  }

  throttle(name: string): ThrottleStore {
    return this.countsRates ? getOrCreate(this.throttles, name, memoryThrottle) : memoryThrottle();
  }

  cache(name: string): CacheStore {
    return getOrCreate(this.caches, name, () => memoryCache(this.messages, this.holdings, name));
  }
}

type Run = { caller: string; text: string; expiresAt: number };
/** The runs for each entry, oldest first. */
type Records = Map<string, Run[]>;

/** Records expire by `Date`, which fake timers move. */
function memoryRecord(records: Records, entry: string, caller: string): RecordStore {
  const live = (): Run[] => (records.get(entry) ?? []).filter(({ expiresAt }) => expiresAt > Date.now());
  const find = (): string | null =>
    live().find((run) => run.caller === caller || [run.caller, caller].includes(ANY_CALLER))?.text ?? null;
  const read = async (): Promise<[string | null]> => [find()];
  return {
    read,
    readUnderLock: read,
    write: async (text, ttl) =>
      find() ?? records.set(entry, [...live(), { caller, text, expiresAt: Date.now() + ttl }]),
    delete: async () => live().length > 0 && records.delete(entry),
  };
}

interface TickState {
  readonly seen: Set<number>;
  /** When each was announced. */
  readonly due: Map<number, number>;
  since?: number;
}

/** Ticks in memory, with no expiry, resends or crashes. `state` is a function because `reset()` replaces it. */
function memoryTicks(state: () => TickState): TickStore {
  return {
    join: async (time) => (state().since ??= time),
    async announce(ticks) {
      const { seen, due } = state();
      for (const tick of ticks) {
        if (!seen.has(tick)) due.set(tick, Date.now());
        seen.add(tick);
      }
      return [...due.keys()];
    },
    async claim(tick, _id, rerun) {
      const { due } = state();
      return (rerun ? due.has(tick) : due.delete(tick)) ? CLAIMED : TAKEN;
    },
    async finish(tick, patience) {
      const { due } = state();
      due.delete(tick);
      const stale = [...due].filter(([, time]) => time <= Date.now() - patience);
      for (const [skipped] of stale) due.delete(skipped);
      return stale.length;
    },
  };
}
