import { AsyncLocalStorage } from 'node:async_hooks';
import { checkFunction, checkName } from '../core/arguments.js';
import { ignore } from '../core/clock.js';
import { messageOf, quote, RedisUnavailableError } from '../core/errors.js';
import { events } from '../core/events.js';
import type { ActiveHold } from '../core/holds/hold.js';
import type { Holds } from '../core/holds/holds.js';
import { currentScope, findClaim, startCall, unitsIn } from '../core/holds/scope.js';
import { DEFAULT_REQUEST_WAIT } from '../core/options.js';
import type { Busy } from '../core/waiting/answers.js';
import { NamedLock } from '../primitives/lock/lock.js';
import { type Encoded, MISS } from './codec.js';
import { type Fill, FillWaiter, type Step } from './fill.js';
import { type CacheOptions, CacheSettings } from './settings.js';
import type { CacheStore } from './store.js';
import { UnitWrites } from './unit-writes.js';
import { markWrite } from './write-mark.js';

export type CacheKey = string | number;

/** Once a write, an eviction or `clear()` has returned, no read that starts later gets an older value. */
export interface Cache<T = unknown> {
  readonly name: string;
  /** The cached value, or else what `load` returns, as a later hit would return it. One load serves all processes. */
  getOrLoad<V extends T>(key: CacheKey, load: () => V | Promise<V>): Promise<V>;
  /** Undefined on a miss, and when Redis is down. */
  get(key: CacheKey): Promise<T | undefined>;
  /** Runs `write` as the key's only writer, and caches what it returns. */
  putAfter<V extends T>(key: CacheKey, write: () => V | Promise<V>): Promise<V>;
  /** Runs `write` as the key's only writer, and leaves the entry empty. */
  evictAfter<R>(key: CacheKey, write: () => R | Promise<R>): Promise<R>;
  evict(key: CacheKey): Promise<void>;
  clear(): Promise<void>;
  /** Where the entry is in Redis. */
  redisKey(key: CacheKey): string;
}

/** The fills that the running call chain is loading for. A loader that reads its own key must not wait for itself. */
const loading = new AsyncLocalStorage<readonly Fill[]>();

function isInUnit(): boolean {
  return unitsIn(currentScope()).length > 0;
}

export class ConsistentCache<T> implements Cache<T> {
  readonly #holds: Holds;
  readonly #store: CacheStore;
  readonly #settings: CacheSettings<T>;
  readonly #unitWrites: UnitWrites;

  constructor(
    readonly name: string,
    options: CacheOptions<T>,
    holds: Holds,
    store: CacheStore,
  ) {
    this.#holds = holds;
    this.#store = store;
    this.#settings = new CacheSettings(options);
    this.#unitWrites = new UnitWrites(holds, store, name);
  }

  redisKey(key: CacheKey): string {
    return this.#store.keyOf(checkName(Number.isFinite(key) ? String(key) : key, 'The cache key'));
  }

  async getOrLoad<V extends T>(key: CacheKey, load: () => V | Promise<V>): Promise<V> {
    checkFunction(load, 'The second argument of getOrLoad()');
    const entry = this.redisKey(key);
    let step: Step<T> | Busy | undefined;
    try {
      const [text] = await this.#read(entry);
      const hit = this.#decode(key, text);
      if (hit !== MISS) return hit as V;
      step = await this.#awaitFill(entry);
    } catch (error) {
      this.#tolerateOutage(error);
    }
    if (step !== undefined && 'hit' in step) return step.hit as V;
    return this.#load(key, load, step !== undefined && 'fill' in step ? step.fill : undefined);
  }

  async get(key: CacheKey): Promise<T | undefined> {
    try {
      const [text] = await this.#read(this.redisKey(key));
      const hit = this.#decode(key, text);
      return hit === MISS ? undefined : hit;
    } catch (error) {
      this.#tolerateOutage(error);
      return undefined;
    }
  }

  putAfter<V extends T>(key: CacheKey, write: () => V | Promise<V>): Promise<V> {
    return this.#write(key, write, true);
  }

  evictAfter<R>(key: CacheKey, write: () => R | Promise<R>): Promise<R> {
    return this.#write(key, write, false);
  }

  async evict(key: CacheKey): Promise<void> {
    const entry = this.redisKey(key);
    await (isInUnit() ? this.#unitWrites.write(entry, this.#waitTime, ignore) : this.#store.evict(entry));
  }

  clear(): Promise<void> {
    this.#unitWrites.clearAtEnd();
    return this.#store.clear();
  }

  get #waitTime(): number {
    return this.#settings.waitTime ?? this.#holds.lines.waitTime ?? DEFAULT_REQUEST_WAIT;
  }

  #read(entry: string): Promise<[text: string | null]> {
    const isWritten = this.#unitWrites.cover(unitsIn(currentScope()), entry);
    return isWritten ? Promise.resolve([null]) : this.#store.read(entry);
  }

  #decode(key: CacheKey, text: string | null): T | typeof MISS {
    const hit = this.#settings.values.decode(text);
    const channel = hit === MISS ? events.cacheMiss : events.cacheHit;
    if (channel.hasSubscribers)
      channel.publish({ cache: this.name, key: String(key), client: this.#holds.lines.client });
    return hit;
  }

  #encode(key: CacheKey, value: T): Encoded<T> {
    const subject = `The value for the cache key ${quote(String(key))}`;
    const encoded = this.#settings.values.encode(value, subject);
    const { warning } = encoded;
    if (warning)
      this.#holds.log.warnOnce(`${this.name} ${warning}`, `${subject} of ${quote(this.name)} ${warning}`);
    return encoded;
  }

  #tolerateOutage(error: unknown): void {
    if (!(error instanceof RedisUnavailableError)) throw error;
    this.#holds.log.warn('cache', `Cache reads count as misses for now. ${error.message}`, 10_000);
  }

  #isWriting(entry: string): boolean {
    const scope = currentScope();
    return (
      scope !== undefined &&
      findClaim(scope, this.#holds, this.#store.writers(entry, 'write').key) !== undefined
    );
  }

  /**
   * Undefined when waiting would mean waiting for oneself, or the client is about to close. Also in a
   * unit of work, whose load may see uncommitted rows or an old snapshot.
   */
  #awaitFill(entry: string): Promise<Step<T> | Busy> | undefined {
    const holds = this.#holds;
    const isLoading = loading.getStore()?.some((fill) => fill.resource.key === entry && fill.isOpen);
    if (isLoading || isInUnit() || holds.isShuttingDown || this.#isWriting(entry)) return undefined;
    const call = startCall(holds.lines, 'lock', entry, {}, this.#waitTime);
    call.silent = true;
    const resource = this.#store.fill(entry);
    return holds.lines.wait(resource.line, new FillWaiter(call, holds, resource, this.#settings.values));
  }

  async #load<V extends T>(key: CacheKey, load: () => V | Promise<V>, fill: Fill | undefined): Promise<V> {
    let stored: Encoded<T>;
    try {
      const fills = (loading.getStore() ?? []).filter(({ isOpen }) => isOpen);
      const loaded = await (fill === undefined ? load() : loading.run([...fills, fill], load));
      stored = this.#encode(key, loaded);
    } catch (error) {
      await fill?.end();
      throw error;
    }
    const { text } = stored;
    await fill?.end({ text: text ?? '', ttl: text === undefined ? 0 : this.#settings.ttlOf(stored.value) });
    return stored.value as V;
  }

  async #write<R>(key: CacheKey, write: () => R | Promise<R>, puts: boolean): Promise<R> {
    checkFunction(write, 'The write');
    const entry = this.redisKey(key);
    if (isInUnit()) return this.#unitWrites.write(entry, this.#waitTime, write);
    // The write around this one may change the row again and then crash, so nothing is stored yet.
    const stores = puts && !this.#isWriting(entry);

    const marked = async (hold: ActiveHold): Promise<R> => {
      const endWrite = await markWrite(this.#store, entry, hold.claims[0]!.lease);
      const fail = (error: unknown): void => {
        if (!hold.committed) throw error;
        this.#holds.log.warn(
          'committed',
          `A transaction has committed, and its entry is not cached. ${messageOf(error)}`,
        );
      };
      let result: R;
      let stored: Encoded<T> | undefined;
      try {
        result = await write();
        try {
          if (puts) stored = this.#encode(key, result as unknown as T);
        } catch (error) {
          fail(error);
        }
      } catch (error) {
        await endWrite().catch(ignore);
        throw error;
      }
      await (
        stores && stored?.text !== undefined
          ? endWrite(stored.text, this.#settings.ttlOf(stored.value))
          : endWrite()
      ).catch(fail);
      return result;
    };
    const writers = new NamedLock(this.#holds, [this.#store.writers(entry, 'write')], { internal: true });
    return writers.withLock((hold) => marked(hold as ActiveHold), { waitTime: this.#waitTime });
  }
}
