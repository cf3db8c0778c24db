import { RedisUnavailableError } from '../core/errors.js';
import { events } from '../core/events.js';
import { BatchFills } from './batch.js';
import { MISS, paceDecoding } from './codec.js';
import { ALONE, type Failure, type NextStep } from './fill-waiter.js';
import { type Load, type Loader, type Miss, runLoads } from './loads.js';
import { type CacheParts, type Found, NOT_FOUND, type Query } from './lookup.js';
import { NearLookup, paceNearHit } from './near/lookup.js';
import { refresh } from './refresh.js';
import { reportOn } from './report.js';
import { waitForLoad } from './wait-for-load.js';

type Read<T> = readonly [value: T | typeof MISS, found: Found];

function oneLoader<T>(load: () => T | Promise<T>): Loader<T> {
  return { load: () => load(), valuesIn: (result) => [result as T] };
}

/** Reads from memory, then Redis, then the loader. While Redis is down, every read is a miss. */
export class Reads<T> {
  private readonly near: NearLookup | undefined;

  constructor(private readonly cache: CacheParts<T>) {
    const { settings, store, lookup } = cache;
    const member = settings.near && store.member?.(settings.near);
    this.near = member && new NearLookup(member, lookup, store, settings);
  }

  async get(query: Query): Promise<T | undefined> {
    const [value] = await this.read(query).catch((error: unknown) => this.asMiss(error));
    return value === MISS ? undefined : value;
  }

  async getOrLoad(query: Query, load: () => T | Promise<T>): Promise<T> {
    const { cache, near } = this;
    let miss: Miss | undefined;
    let step: NextStep<T> | Failure = ALONE;
    try {
      // The steps of `read`, inlined: an extra promise would measurably slow a near-cache hit.
      const copy = near?.peek(query);
      const found = copy ?? (await (near ?? cache.lookup).find(query));
      const pause = copy === undefined ? paceDecoding(found.text) : paceNearHit(copy.text);
      if (pause) await pause;
      const hit = this.decode(query, found.text, copy !== undefined);
      if (hit !== MISS) {
        if (this.isDue(found)) refresh(cache, [this.missOf(query, found)], oneLoader(load));
        return hit;
      }
      step = await waitForLoad(cache, (miss = this.missOf(query, found)));
    } catch (error) {
      this.asMiss(error);
    }
    if ('hit' in step) return step.hit;
    if ('error' in step) throw step.error;
    miss ??= this.missOf(query, NOT_FOUND);
    return (await runLoads(cache, [{ ...miss, ...step }], oneLoader(load)))[0]!;
  }

  /** @param queries For distinct entries, and with the same tags. */
  async getOrLoadMany(queries: readonly Query[], loader: Loader<T>): Promise<Map<string, T>> {
    const { cache } = this;
    let isDown = false;
    const tolerate = (error: unknown): Read<T> => {
      isDown = true;
      return this.asMiss(error);
    };
    const reads = await Promise.all(queries.map((query) => this.read(query).catch(tolerate)));
    const values = new Map<string, T>();
    const [misses, due]: [Miss[], Miss[]] = [[], []];
    for (const [index, [value, found]] of reads.entries()) {
      const query = queries[index]!;
      if (value === MISS) misses.push(this.missOf(query, found));
      else values.set(query.entry, value);
      if (value !== MISS && this.isDue(found)) due.push(this.missOf(query, found));
    }

    const fills = new BatchFills(cache);
    if (!isDown) await fills.take(misses).catch(tolerate);
    const loads: Load[] = [];
    for (const miss of misses) {
      const step = fills.steps.get(miss) ?? ALONE;
      if ('hit' in step) values.set(miss.query.entry, step.hit);
      else loads.push({ ...miss, ...step });
    }
    const loaded = loads.length === 0 ? [] : await runLoads(cache, loads, loader);
    for (const [index, { query }] of loads.entries()) values.set(query.entry, loaded[index]!);
    if (due.length > 0) refresh(cache, due, loader);
    return values;
  }

  private async read(query: Query): Promise<Read<T>> {
    const copy = this.near?.peek(query);
    const found = copy ?? (await (this.near ?? this.cache.lookup).find(query));
    const pause = copy === undefined ? paceDecoding(found.text) : paceNearHit(copy.text);
    if (pause) await pause;
    return [this.decode(query, found.text, copy !== undefined), found];
  }

  private decode({ key, entry }: Query, text: string | null, isCopy: boolean): T | typeof MISS {
    const { name, holds, settings } = this.cache;
    const hit = settings.values.decode(text);
    if (hit === MISS && text !== null) this.near?.forget(entry);
    const channel = hit === MISS ? events.cacheMiss : events.cacheHit;
    if (channel.hasSubscribers) {
      const event = { cache: name, key: String(key), client: holds.queues.client };
      if (isCopy && hit !== MISS) events.cacheHit.publish({ ...event, near: true });
      else channel.publish(event);
    }
    return hit;
  }

  private isDue({ parsed, left = Infinity }: Found): boolean {
    return parsed !== undefined && left <= this.cache.settings.refreshTimeOf(parsed.metadata);
  }

  private missOf(query: Query, found: Found): Miss {
    return { query, found, report: reportOn(this.cache, query.key) };
  }

  private asMiss(error: unknown): Read<T> {
    if (!(error instanceof RedisUnavailableError)) throw error;
    this.cache.holds.log.warn('cache', `Cache reads count as misses for now. ${error.detail}`, 10_000);
    return [MISS, NOT_FOUND];
  }
}
