import { checkFunction } from '../core/arguments.js';
import { quote, RedisUnavailableError } from '../core/errors.js';
import { events } from '../core/events.js';
import type { Holds } from '../core/holds/holds.js';
import { type Encoded, MISS } from './codec.js';
import { ALONE, type CacheParts, type Step } from './fill-waiter.js';
import { Loads } from './loads.js';
import { type Found, Lookup } from './lookup.js';
import { NearLookup, turnForCopy } from './near/lookup.js';
import { turnFor } from './pacing.js';
import { EntryReport, Report } from './report.js';
import { type CacheOptions, CacheSettings } from './settings.js';
import type { CacheStore } from './store.js';
import { type CacheKey, type EntryOptions, tagsIn, toName, toTags } from './tags.js';
import { Writes } from './writes.js';

/** Once a write, an eviction or `clear()` has returned, no read that starts later gets an older value. */
export interface Cache<T = unknown> {
  readonly name: string;
  /** The cached value, or else what `load` returns, as a later hit would return it. One load serves all processes. */
  getOrLoad<V extends T>(key: CacheKey, load: () => V | Promise<V>, options?: EntryOptions): Promise<V>;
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

/** Checks the arguments and tells the user what happens. `Lookup`, `Loads` and `Writes` keep the promise. */
export class ConsistentCache<T> implements Cache<T> {
  readonly #parts: CacheParts<T>;
  readonly #loads: Loads<T>;
  readonly #writes: Writes<T>;
  readonly #near: NearLookup | undefined;

  constructor(
    readonly name: string,
    options: CacheOptions<T>,
    holds: Holds,
    store: CacheStore,
    method = '',
  ) {
    const settings = new CacheSettings(options, holds.lines.waitTime, `cache ${name} ${method}`);
    this.#parts = { holds, store, settings, lookup: new Lookup(holds, store) };
    this.#loads = new Loads(this.#parts);
    this.#writes = new Writes(this.#parts);
    const holder = settings.near && store.holder?.(settings.near);
    this.#near = holder && new NearLookup(holder, this.#parts.lookup, store);
  }

  redisKey(key: CacheKey): string {
    return this.#parts.store.keyOf(toName(key, 'The cache key'));
  }

  async getOrLoad<V extends T>(
    key: CacheKey,
    load: () => V | Promise<V>,
    options?: EntryOptions,
  ): Promise<V> {
    checkFunction(load, 'The second argument of getOrLoad()');
    const entry = this.redisKey(key);
    const tags = tagsIn(options);
    let step: Step<T> = ALONE;
    let report: EntryReport | undefined;
    try {
      const copy = this.#near?.peek(entry, tags);
      const [text, unusable] = copy === undefined ? await this.#find(entry, tags) : [copy];
      const turn = copy === undefined ? turnFor(text) : turnForCopy(copy);
      if (turn) await turn;
      const hit = this.#decode(key, text, copy !== undefined);
      if (hit !== MISS) return hit as V;
      step = await this.#loads.awaitTurn(entry, tags, text ?? unusable, (report = this.#reportOn(key)));
    } catch (error) {
      this.#tolerateOutage(error);
    }
    if ('hit' in step) return step.hit as V;
    report ??= this.#reportOn(key);
    return (await this.#loads.run(step, load, (value) => this.#encode(key, value), report)) as V;
  }

  async get(key: CacheKey, options?: EntryOptions): Promise<T | undefined> {
    try {
      const entry = this.redisKey(key);
      const tags = tagsIn(options);
      const copy = this.#near?.peek(entry, tags);
      const text = copy ?? (await this.#find(entry, tags))[0];
      const turn = copy === undefined ? turnFor(text) : turnForCopy(copy);
      if (turn) await turn;
      const hit = this.#decode(key, text, copy !== undefined);
      return hit === MISS ? undefined : hit;
    } catch (error) {
      this.#tolerateOutage(error);
      return undefined;
    }
  }

  async putAfter<V extends T>(
    key: CacheKey,
    write: () => V | Promise<V>,
    options?: EntryOptions,
  ): Promise<V> {
    checkFunction(write, 'The write');
    const put = { tags: tagsIn(options), encode: (value: V) => this.#encode(key, value) };
    return this.#writes.writeEntry(this.redisKey(key), this.#reportOn(key), write, put);
  }

  async evictAfter<R>(key: CacheKey, write: () => R | Promise<R>): Promise<R> {
    checkFunction(write, 'The write');
    return this.#writes.writeEntry(this.#entryToEvict(key), this.#reportOn(key), write);
  }

  async evictTagsAfter<R>(tags: CacheKey | readonly CacheKey[], write: () => R | Promise<R>): Promise<R> {
    checkFunction(write, 'The write');
    return this.#writes.emptyAround(this.#tagsToEvict(tags), this.#reportOnMany(tags), write);
  }

  async clearAfter<R>(write: () => R | Promise<R>): Promise<R> {
    checkFunction(write, 'The write');
    return this.#writes.emptyAround([this.#parts.store.everything], this.#reportOnMany(), write);
  }

  async evict(key: CacheKey): Promise<void> {
    await this.#writes.evict([this.#entryToEvict(key)], this.#reportOn(key));
  }

  async evictTags(tags: CacheKey | readonly CacheKey[]): Promise<void> {
    await this.#writes.evict(this.#tagsToEvict(tags), this.#reportOnMany(tags));
  }

  clear(): Promise<void> {
    return this.#writes.evict([this.#parts.store.everything], this.#reportOnMany());
  }

  #reportOn(key: CacheKey): EntryReport {
    return new EntryReport({ cache: this.name, key: String(key), client: this.#parts.holds.lines.client });
  }

  #reportOnMany(tags?: CacheKey | readonly CacheKey[]): Report {
    const { client } = this.#parts.holds.lines;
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

  #find(entry: string, tags: readonly string[]): Promise<Found> {
    return (this.#near ?? this.#parts.lookup).find(entry, tags);
  }

  #decode(key: CacheKey, text: string | null, isCopy: boolean): T | typeof MISS {
    const hit = this.#parts.settings.values.decode(text);
    if (hit === MISS && text !== null) this.#near?.forget(this.redisKey(key));
    const channel = hit === MISS ? events.cacheMiss : events.cacheHit;
    if (channel.hasSubscribers) {
      const event = { cache: this.name, key: String(key), client: this.#parts.holds.lines.client };
      if (isCopy && hit !== MISS) events.cacheHit.publish({ ...event, near: true });
      else channel.publish(event);
    }
    return hit;
  }

  #encode(key: CacheKey, value: T): Encoded<T> {
    const { holds, settings } = this.#parts;
    const subject = `The value for the key ${quote(String(key))} of the cache ${quote(this.name)}`;
    const encoded = settings.values.encode(value, subject);
    if (encoded.warning)
      holds.log.warnOnce(`${this.name} ${encoded.warning}`, `${subject} ${encoded.warning}`);
    return encoded;
  }

  #tolerateOutage(error: unknown): void {
    if (!(error instanceof RedisUnavailableError)) throw error;
    this.#parts.holds.log.warn('cache', `Cache reads count as misses for now. ${error.detail}`, 10_000);
  }
}
