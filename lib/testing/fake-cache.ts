import { type Cache, type CacheKey, checkCacheKey } from '../cache/cache.js';
import { decodeEntry, encodeEntry, MISS } from '../cache/codec.js';
import { type CacheOptions, CacheSettings } from '../cache/settings.js';
import { unsupported } from './unsupported.js';

/** Values pass through the real codec, so a test sees what a hit would return. Nothing expires or waits. */
export function fakeCache<T>(entries: Map<string, string>, name: string, options: CacheOptions<T>): Cache<T> {
  const settings = new CacheSettings(options);
  const read = (key: CacheKey): T | typeof MISS =>
    decodeEntry(settings.codec, entries.get(checkCacheKey(key)) ?? null);
  const store = <V extends T>(key: CacheKey, given: V): V => {
    const { text, value } = encodeEntry(settings.codec, given, String(key));
    if (settings.ttlOf(value) > 0) entries.set(checkCacheKey(key), text);
    return value as V;
  };
  const evictAfter = async <R>(key: CacheKey, write: () => R | Promise<R>): Promise<R> => {
    const entry = checkCacheKey(key);
    entries.delete(entry);
    try {
      return await write();
    } finally {
      entries.delete(entry);
    }
  };

  return {
    name,
    evictAfter,
    async getOrLoad<V extends T>(key: CacheKey, load: () => V | Promise<V>): Promise<V> {
      const hit = read(key);
      return hit === MISS ? store<V>(key, await load()) : (hit as V);
    },
    async get(key) {
      const hit = read(key);
      return hit === MISS ? undefined : hit;
    },
    async putAfter(key, write) {
      const result = await evictAfter(key, write);
      store(key, result);
      return result;
    },
    evict: (key) => evictAfter(key, () => undefined),
    clear: async () => entries.clear(),
    redisKey() {
      throw unsupported('redisKey()');
    },
  };
}
