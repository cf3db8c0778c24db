import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { Cache, EntryOptions, NearOptions, RedissonEvents } from 'nestjs-redisson';
import { until } from '../support/until.js';

/** Longer than any test, so that a writer who waits it out fails that test. */
export const ENDLESS = '5m';

export function nearOptions(near: Partial<NearOptions> = {}) {
  return { ttl: '1h', near: { maxEntries: 100, ...near } };
}

/** Whether a read of this key comes from memory. No other read may run meanwhile. */
export async function isNear(
  cache: Pick<Cache, 'get'>,
  key: string,
  options?: EntryOptions,
): Promise<boolean> {
  let near = false;
  const listener = (event: unknown) => {
    near = (event as RedissonEvents['nestjs-redisson:cache-hit']).near === true;
  };
  subscribe('nestjs-redisson:cache-hit', listener);
  await cache.get(key, options).finally(() => unsubscribe('nestjs-redisson:cache-hit', listener));
  return near;
}

/** Reads until the key is served from memory, and loads `value` if it has none. */
export async function keepNear(cache: Cache, key: string, value: unknown, options?: EntryOptions) {
  const read = async () => {
    await cache.getOrLoad(key, () => value, options);
    return isNear(cache, key, options);
  };
  await until(read, { what: `a near copy of ${key}` });
}

const write = () => 'new';
export const TAGGED = { tags: ['tag'] };

/** Each way to change the entry `key`, which has the tag `tag`. */
export const CHANGES: [string, (cache: Cache) => Promise<unknown>][] = [
  ['putAfter', (cache) => cache.putAfter('key', write, TAGGED)],
  ['evictAfter', (cache) => cache.evictAfter('key', write)],
  ['evict', (cache) => cache.evict('key')],
  ['evictTags', (cache) => cache.evictTags('tag')],
  ['evictTagsAfter', (cache) => cache.evictTagsAfter('tag', write)],
  ['clear', (cache) => cache.clear()],
  ['clearAfter', (cache) => cache.clearAfter(write)],
];
