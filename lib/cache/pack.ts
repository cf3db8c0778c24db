import { randomUUID } from 'node:crypto';
import { ignore } from '../core/clock.js';
import { quote } from '../core/errors.js';
import { formatEntry } from './entry.js';
import type { CacheParts, Query } from './lookup.js';
import { ensureTagTokens, type TagTokens } from './tags.js';

/** A result, as it goes to the store. */
export interface Storable {
  /** The value's text, unless it cannot be copied. */
  readonly text: string | undefined;
  /** How long it is fresh. 0 if it is not to be stored. */
  readonly ttl: number;
  /** The whole entry, and how long Redis keeps it. */
  readonly stored: string;
  readonly life: number;
}

export interface Packed<T> extends Storable {
  /** As a hit would return it. */
  readonly value: T;
}

/** Storing it empties the entry. */
export const NOTHING: Storable = { text: undefined, ttl: 0, stored: '', life: 0 };

/** Throws if the user's `codec` or `ttl` function fails. */
export function pack<T>(cache: CacheParts<T>, query: Query, result: T, tokens: TagTokens): Packed<T> {
  const { name, holds, store, settings } = cache;
  const subject = `The value for the key ${quote(String(query.key))} of the cache ${quote(name)}`;
  const { text, value, warning } = settings.values.encode(result, subject);
  if (warning) holds.log.warnOnce(`${name} ${warning}`, `${subject} ${warning}`);
  const ttl = settings.ttlOf(value, subject);
  if (text === undefined || ttl === 0) return { ...NOTHING, value, text };

  const { version, staleIfError: grace } = settings;
  // The id comes first, where the scripts look for it.
  const timing = settings.isTimed && { id: randomUUID(), ttl, grace };
  const metadata = { ...timing, version, ...query.caller };
  const life = ttl + (grace ?? 0);
  if (life > settings.expectedLife) ensureTagTokens(store, query.tags, life).catch(ignore);
  return { value, text, ttl, stored: formatEntry({ text, metadata, tokens }), life };
}
