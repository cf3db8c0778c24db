import { AsyncLocalStorage } from 'node:async_hooks';
import { checkFunction, checkName } from '../core/arguments.js';
import { ignore } from '../core/clock.js';
import { RedisUnavailableError } from '../core/errors.js';
import { events } from '../core/events.js';
import { findClaim } from '../core/holds/acquire.js';
import type { ActiveHold, Hold } from '../core/holds/hold.js';
import { claimsIn, currentScope } from '../core/holds/scope.js';
import { startingWith } from '../core/keys.js';
import { DEFAULT_REQUEST_WAIT } from '../core/options.js';
import { scan } from '../core/redis/servers.js';
import type { Runtime } from '../core/runtime.js';
import { Call } from '../core/waiting/call.js';
import { Refusal } from '../core/waiting/target.js';
import { RedisLock } from '../primitives/lock/lock.js';
import { evictEntry, readEntry } from './cache.lua.js';
import { decodeEntry, encodeEntry, MISS } from './codec.js';
import { type Fill, FillTarget, type Step } from './fill.js';
import { CacheKeys } from './keys.js';
import { type CacheOptions, CacheSettings } from './settings.js';
import { WriteMark } from './write-mark.js';

export type CacheKey = string | number;

/** Once a write, an eviction or `clear()` has returned, no read that starts later gets an older value. */
export interface Cache<T = unknown> {
  readonly name: string;
  /** The cached value, or else what `load` returns, as a later hit would return it. One load serves all processes. */
  getOrLoad<V extends T>(key: CacheKey, load: () => V | Promise<V>): Promise<V>;
  /** Undefined on a miss, and when Redis is down. */
  get(key: CacheKey): Promise<T | undefined>;
  /** Runs `write` in its turn among the key's writers, and caches what it returns. */
  putAfter<V extends T>(key: CacheKey, write: () => V | Promise<V>): Promise<V>;
  /** Runs `write` in its turn among the key's writers, and leaves the entry empty. */
  evictAfter<R>(key: CacheKey, write: () => R | Promise<R>): Promise<R>;
  evict(key: CacheKey): Promise<void>;
  clear(): Promise<void>;
  /** Where the entry is in Redis. */
  redisKey(key: CacheKey): string;
}

/** The fills that the running call chain is loading for. A loader that reads its own key must not wait for itself. */
const loading = new AsyncLocalStorage<readonly Fill[]>();

export function checkCacheKey(key: CacheKey): string {
  return checkName(Number.isFinite(key) ? String(key) : key, 'The cache key');
}

export class RedisCache<T> implements Cache<T> {
  readonly #runtime: Runtime;
  readonly #keys: CacheKeys;
  readonly #settings: CacheSettings<T>;

  constructor(
    runtime: Runtime,
    readonly name: string,
    options: CacheOptions<T>,
  ) {
    this.#runtime = runtime;
    this.#keys = new CacheKeys(runtime, checkName(name, 'The cache name'));
    this.#settings = new CacheSettings(options);
  }

  redisKey(key: CacheKey): string {
    return this.#keys.entry(checkCacheKey(key));
  }

  async getOrLoad<V extends T>(key: CacheKey, load: () => V | Promise<V>): Promise<V> {
    checkFunction(load, 'The second argument of getOrLoad()');
    const entry = this.redisKey(key);
    let step: Step<T> | Refusal | undefined;
    try {
      const [text] = await this.#runtime.transport.run(readEntry, [entry], []);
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
      const [text] = await this.#runtime.transport.run(readEntry, [this.redisKey(key)], []);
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
    await this.#evict(this.redisKey(key));
  }

  /** Markers are entries too, so the scan finds and voids every fill that began before it. */
  async clear(): Promise<void> {
    for await (const entries of scan(this.#runtime.transport, startingWith(this.#keys.start))) {
      await Promise.all(entries.map((entry) => this.#evict(entry)));
    }
  }

  get #waitTime(): number {
    return this.#settings.waitTime ?? this.#runtime.settings.waitTime ?? DEFAULT_REQUEST_WAIT;
  }

  #decode(key: CacheKey, text: string | null): T | typeof MISS {
    const hit = decodeEntry(this.#settings.codec, text);
    const channel = hit === MISS ? events.cacheMiss : events.cacheHit;
    if (channel.hasSubscribers) channel.publish({ cache: this.name, key: String(key) });
    return hit;
  }

  #tolerateOutage(error: unknown): void {
    if (!(error instanceof RedisUnavailableError)) throw error;
    this.#runtime.log.warn('cache', `Cache reads count as misses for now. ${error.message}`, 10_000);
  }

  #isWriting(entry: string): boolean {
    const { keys } = this.#runtime;
    const writers = { runtime: this.#runtime, key: keys.main(this.#keys.writersOf(entry)) };
    return findClaim(claimsIn(currentScope()), writers) !== undefined;
  }

  /** Undefined when waiting would mean waiting for oneself, or the client is about to close. */
  #awaitFill(entry: string): Promise<Step<T> | Refusal> | undefined {
    const runtime = this.#runtime;
    const isLoading = loading.getStore()?.some((fill) => fill.key === entry && fill.isOpen);
    if (isLoading || runtime.isShuttingDown || this.#isWriting(entry)) return undefined;
    const call = new Call('lock', entry, {}, this.#waitTime);
    call.silent = true;
    const target = (): FillTarget<T> => new FillTarget(runtime, entry, this.#keys.lockOf(entry));
    return runtime.lines.wait(entry, target, call, this.#settings.codec);
  }

  async #load<V extends T>(key: CacheKey, load: () => V | Promise<V>, fill: Fill | undefined): Promise<V> {
    let stored: { text: string; value: T };
    try {
      const fills = (loading.getStore() ?? []).filter(({ isOpen }) => isOpen);
      const loaded = await (fill === undefined ? load() : loading.run([...fills, fill], load));
      stored = encodeEntry(this.#settings.codec, loaded, String(key));
    } catch (error) {
      await fill?.end();
      throw error;
    }
    await fill?.end(stored.text, this.#settings.ttlOf(stored.value));
    return stored.value as V;
  }

  async #write<R>(key: CacheKey, write: () => R | Promise<R>, puts: boolean): Promise<R> {
    checkFunction(write, 'The write');
    const entry = this.redisKey(key);
    // The write around this one may change the row again and then crash, so nothing is stored yet.
    const stores = puts && !this.#isWriting(entry);

    const inTurn = async (hold: Hold): Promise<R> => {
      const mark = await WriteMark.place(this.#runtime, entry, (hold as ActiveHold).claims[0]!.lease);
      let result: R;
      let stored: { text: string; value: T } | undefined;
      try {
        result = await write();
        if (puts) stored = encodeEntry(this.#settings.codec, result as unknown as T, String(key));
      } catch (error) {
        await mark.end().catch(ignore);
        throw error;
      }
      await (stores ? mark.end(stored!.text, this.#settings.ttlOf(stored!.value)) : mark.end());
      return result;
    };
    const writers = new RedisLock(this.#runtime, [this.#keys.writersOf(entry)], {}, true);
    return writers.withLock(inTurn, { waitTime: this.#waitTime });
  }

  #evict(entry: string): Promise<number> {
    return this.#runtime.transport.run(evictEntry, [entry], [this.#keys.lockOf(entry).tag]);
  }
}
