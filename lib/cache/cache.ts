import { checkFunction, invalid } from '../core/arguments.js';
import { quote } from '../core/errors.js';
import type { Holds } from '../core/holds/holds.js';
import { batchLoader, MAX_BATCH_KEYS } from './batch.js';
import { type CacheParts, Lookup, type Query } from './lookup.js';
import { Reads } from './reads.js';
import { Report, reportOn } from './report.js';
import { type CacheOptions, CacheSettings } from './settings.js';
import type { CacheStore } from './store.js';
import {
  type CacheKey,
  CALLER,
  type CallOptions,
  type EntryOptions,
  HAS_SAME_KEY,
  tagsIn,
  toName,
  toTags,
} from './tags.js';
import { Writes } from './writes.js';

/** Once a write, an eviction or `clear()` has returned, no read that starts later gets an older value. */
export interface Cache<T = unknown> {
  readonly name: string;
  /** The cached value, or else what `load` returns, as a later hit would return it. One load serves all processes. */
  getOrLoad<V extends T>(key: CacheKey, load: () => V | Promise<V>, options?: EntryOptions): Promise<V>;
  /**
   * `getOrLoad` for up to 10,000 keys, in their order. `load` is called once, with the keys that are missing.
   * One that it leaves out is undefined.
   */
  getOrLoadMany<K extends CacheKey, V extends T>(
    keys: readonly K[],
    load: (missing: K[]) => ReadonlyMap<K, V> | Promise<ReadonlyMap<K, V>>,
    options?: EntryOptions,
  ): Promise<(V | undefined)[]>;
  /** Undefined on a miss, and when Redis is down. */
  get(key: CacheKey, options?: EntryOptions): Promise<T | undefined>;
  /** Runs `write` as the key's only writer, and caches what it returns. */
  putAfter<V extends T>(key: CacheKey, write: () => V | Promise<V>, options?: EntryOptions): Promise<V>;
  /** Runs `write` as the key's only writer, and leaves the entry empty. */
  evictAfter<R>(key: CacheKey, write: () => R | Promise<R>): Promise<R>;
  /** Hides every entry with one of these tags while `write` runs, and leaves them empty. */
  evictTagsAfter<R>(tags: CacheKey | readonly CacheKey[], write: () => R | Promise<R>): Promise<R>;
  /** Hides every entry while `write` runs, and leaves them empty. */
  clearAfter<R>(write: () => R | Promise<R>): Promise<R>;
  evict(key: CacheKey): Promise<void>;
  evictTags(tags: CacheKey | readonly CacheKey[]): Promise<void>;
  clear(): Promise<void>;
  /** Where the entry is in Redis. */
  redisKey(key: CacheKey): string;
}

/** Validates the arguments, and leaves the work to `Reads` and `Writes`. */
export class ConsistentCache<T> implements Cache<T> {
  readonly #parts: CacheParts<T>;
  readonly #reads: Reads<T>;
  readonly #writes: Writes<T>;

  constructor(
    readonly name: string,
    options: CacheOptions<T>,
    holds: Holds,
    store: CacheStore,
    method = '',
  ) {
    const settings = new CacheSettings(options, holds.queues.waitTime, `cache ${name} ${method}`);
    this.#parts = { name, holds, store, settings, lookup: new Lookup(holds, store, settings) };
    this.#reads = new Reads(this.#parts);
    this.#writes = new Writes(this.#parts);
  }

  redisKey(key: CacheKey): string {
    return this.#parts.store.keyOf(toName(key, 'The cache key'));
  }

  // Not async, which would cost a hit from memory a second promise.
  getOrLoad<V extends T>(key: CacheKey, load: () => V | Promise<V>, options?: EntryOptions): Promise<V> {
    try {
      checkFunction(load, 'The second argument of getOrLoad()');
      return this.#reads.getOrLoad(this.#query(key, options), load) as Promise<V>;
    } catch (error) {
      return Promise.reject(error as Error);
    }
  }

  async getOrLoadMany<K extends CacheKey, V extends T>(
    keys: readonly K[],
    load: (missing: K[]) => ReadonlyMap<K, V> | Promise<ReadonlyMap<K, V>>,
    options?: EntryOptions,
  ): Promise<(V | undefined)[]> {
    if (!Array.isArray(keys)) throw invalid('The first argument of getOrLoadMany()', 'a list of keys', keys);
    if (keys.length > MAX_BATCH_KEYS) throw invalid('The number of keys', 'at most 10,000', keys.length);
    checkFunction(load, 'The second argument of getOrLoadMany()');
    const tags = tagsIn(options);
    const queries = Array.from(keys, (key: K) => this.#query(key, options, tags));
    const distinct = new Map<string, Query>();
    for (const query of queries) if (!distinct.has(query.entry)) distinct.set(query.entry, query);
    const values = await this.#reads.getOrLoadMany([...distinct.values()], batchLoader(load));
    return queries.map(({ entry }) => values.get(entry) as V | undefined);
  }

  async get(key: CacheKey, options?: EntryOptions): Promise<T | undefined> {
    return await this.#reads.get(this.#query(key, options));
  }

  async putAfter<V extends T>(
    key: CacheKey,
    write: () => V | Promise<V>,
    options?: EntryOptions,
  ): Promise<V> {
    checkFunction(write, 'The write');
    const query = this.#query(key, options);
    return this.#writes.writeEntry(query.entry, reportOn(this.#parts, key), write, query);
  }

  async evictAfter<R>(key: CacheKey, write: () => R | Promise<R>): Promise<R> {
    checkFunction(write, 'The write');
    return this.#writes.writeEntry(this.#entryToEvict(key), reportOn(this.#parts, key), write);
  }

  async evictTagsAfter<R>(tags: CacheKey | readonly CacheKey[], write: () => R | Promise<R>): Promise<R> {
    checkFunction(write, 'The write');
    return this.#writes.evictAround(this.#tagsToEvict(tags), this.#reportOnMany(tags), write);
  }

  async clearAfter<R>(write: () => R | Promise<R>): Promise<R> {
    checkFunction(write, 'The write');
    return this.#writes.evictAround([this.#parts.store.everything], this.#reportOnMany(), write);
  }

  async evict(key: CacheKey): Promise<void> {
    await this.#writes.evict([this.#entryToEvict(key)], reportOn(this.#parts, key));
  }

  async evictTags(tags: CacheKey | readonly CacheKey[]): Promise<void> {
    await this.#writes.evict(this.#tagsToEvict(tags), this.#reportOnMany(tags));
  }

  clear(): Promise<void> {
    return this.#writes.evict([this.#parts.store.everything], this.#reportOnMany());
  }

  #query(key: CacheKey, options: CallOptions | undefined, tags = tagsIn(options)): Query {
    return {
      key,
      entry: this.redisKey(key),
      tags,
      caller: options?.[CALLER],
      hasSameKey: options?.[HAS_SAME_KEY],
    };
  }

  #reportOnMany(tags?: CacheKey | readonly CacheKey[]): Report {
    const { client } = this.#parts.holds.queues;
    return new Report({ cache: this.name, ...(tags !== undefined && { tags: toTags(tags) }), client });
  }

  #entryToEvict(key: CacheKey): string {
    const entry = this.redisKey(key);
    this.#warnOfStar(String(key));
    return entry;
  }

  #tagsToEvict(tags: CacheKey | readonly CacheKey[]): string[] {
    const names = toTags(tags);
    for (const tag of names) this.#warnOfStar(tag);
    return names.map((tag) => this.#parts.store.tagKeyOf(tag));
  }

  #warnOfStar(name: string): void {
    if (!name.includes('*')) return;
    this.#parts.holds.log.warnOnce(
      `star ${this.name}`,
      `Evicting ${quote(name)} from the cache ${quote(this.name)} affects only that exact name: * is no wildcard. To empty many entries, give them the same \`tags\` and use @CacheEvictTags or evictTags(), or else @CacheClear or clear().`,
    );
  }
}
