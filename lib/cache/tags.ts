import { createHash } from 'node:crypto';
import { checkOptions, invalid } from '../core/arguments.js';
import type { Caller, ParsedEntry } from './entry.js';
import { type CacheStore, UNTAGGED } from './store.js';

export type CacheKey = string | number;

export interface EntryOptions {
  /** The entry depends on these tags of its cache: evicting any of them empties it. */
  tags?: readonly CacheKey[];
}

/** Shared, because an app can load both the ESM and the CommonJS build. */
export const CALLER = Symbol.for('nestjs-redisson.caller');
export const HAS_SAME_KEY = Symbol.for('nestjs-redisson.has-same-key');

/** As the decorators pass them. */
export interface CallOptions extends EntryOptions {
  [CALLER]?: Caller;
  [HAS_SAME_KEY]?: () => boolean;
}

/**
 * Each of an entry's tags, with the token that the tag had before the value was loaded. The entry counts
 * only while every tag still has that token. Tokens never repeat, so deleting a tag's key, by an eviction
 * of ours or of Redis's own, ends all its entries for good.
 */
export type TagTokens = ParsedEntry['tokens'];

const NO_TAGS: readonly string[] = [];

const MAX_TAGS = 1000;
/** A tag must outlive its entries, whose TTL starts only after the load. If it does not, they are misses. */
const TIME_TO_LOAD = 60_000;

export function toName(key: unknown, what: string): string {
  if (typeof key === 'string' || Number.isFinite(key)) return String(key);
  throw invalid(what, 'a string or a finite number', key);
}

/** Distinct and sorted. */
export function toTags(tags: CacheKey | readonly CacheKey[]): string[] {
  const names = [...new Set([tags].flat().map((tag) => toName(tag, 'Each tag')))];
  if (names.length > MAX_TAGS) throw invalid('The number of tags', 'at most 1,000', names.length);
  return names.sort();
}

export function tagsIn(options: EntryOptions | undefined): readonly string[] {
  if (options === undefined) return NO_TAGS;
  checkOptions(options, ['tags'], "The entry's options");
  return options.tags === undefined ? NO_TAGS : toTags(options.tags);
}

/** Creates the tokens that are missing, and makes all outlive `ttl`. Undefined if one of the tags is being written. */
export async function ensureTagTokens(
  store: CacheStore,
  tags: readonly string[],
  ttl: number,
): Promise<TagTokens | undefined> {
  const replies = await Promise.all(
    tags.map((tag) => store.ensureToken(store.tagKeyOf(tag), ttl + TIME_TO_LOAD)),
  );
  if (replies.some(([token]) => token === null)) return undefined;
  return tags.map((tag, index) => [tag, replies[index]![0]!]);
}

export function tagDigestOf(tokens: TagTokens): string {
  if (tokens.length === 0) return UNTAGGED;
  return createHash('sha1').update(JSON.stringify(tokens)).digest('base64url');
}
