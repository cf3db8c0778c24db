import { RedisUnavailableError } from '../core/errors.js';
import { type ActiveLease, GONE } from '../core/holds/lease.js';
import { MARKER } from './codec.js';
import type { CacheStore } from './store.js';

/**
 * Puts a mark in an entry's place while the database is written, so that a crash leaves no old value.
 * Returns the way to replace it with a text, or with nothing if `ttl` is 0.
 *
 * @param lease Of the entry's writers' lock.
 */
export async function markWrite(
  store: CacheStore,
  entry: string,
  lease: ActiveLease,
): Promise<(text?: string, ttl?: number) => Promise<void>> {
  const marker = `${MARKER}write ${lease.client.identity.next()}`;
  const request = store.beginWrite(entry, lease, marker);
  if ((await request.reply) === 0) lease.lose(GONE);
  if (lease.lost) throw lease.lost;
  // Another copy could put the mark back after an eviction had voided it.
  const mayStore = request.sends === 1;

  return async (text = '', ttl = 0) => {
    try {
      await store.endWrite(entry, lease, marker, text, mayStore ? ttl : 0);
    } catch (cause) {
      if (!(cause instanceof RedisUnavailableError)) throw cause;
      throw new RedisUnavailableError(
        `The write has run, but the cache could not be told. ${cause.message}`,
        { cause },
      );
    }
  };
}
