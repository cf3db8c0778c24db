import { MARKER } from './codec.js';

/** What sets a decorated call apart from others whose key has the same text. */
export interface Caller {
  /** The method that loaded the value, and the types of its placeholders. A put names none. */
  readonly method?: string;
  /** Where the placeholders lie in the key. A key function has none. */
  readonly cuts?: string;
}

/** The metadata stored with a value. */
export interface Metadata extends Caller {
  /** Never used twice. An entry that has one can stay in place while a load replaces it. */
  readonly id?: string;
  readonly version?: string;
  /** How long the value was fresh for when it was stored. */
  readonly ttl?: number;
  /** How much longer than that it is kept, for `staleIfError`. */
  readonly grace?: number;
}

export interface ParsedEntry {
  readonly text: string;
  readonly metadata: Metadata;
  /** Its tags, each with the token that it had before the load. */
  readonly tokens: readonly (readonly [tag: string, token: string])[];
}

export const NO_METADATA: Metadata = {};

/** Version 0.1.0 takes a text that starts so for a miss. */
const HEADER = `${MARKER}tagged `;

/**
 * A value with no metadata and no tags is stored bare. Any other follows a header line that lists its tags and
 * their tokens. The metadata comes first, as the third field of a tag that never exists, for the sake of version
 * 0.2.0: that compares the token with null, so null lets it serve the entry, and '' makes it miss one with a
 * version or a grace period.
 */
export function formatEntry({ text, metadata, tokens }: ParsedEntry): string {
  const token = metadata.version === undefined && metadata.grace === undefined ? null : '';
  const hasMetadata = Object.values(metadata).some((field) => field !== undefined);
  const list = hasMetadata ? [[MARKER, token, metadata], ...tokens] : tokens;
  return list.length === 0 ? text : `${HEADER}${JSON.stringify(list)}\n${text}`;
}

export function hasHeader(stored: string): boolean {
  return stored.startsWith(HEADER);
}

/** Undefined for a header that `formatEntry` did not make. */
export function parseEntry(stored: string): ParsedEntry | undefined {
  if (!hasHeader(stored)) return { text: stored, metadata: NO_METADATA, tokens: [] };
  const end = stored.indexOf('\n');
  try {
    const list = JSON.parse(stored.slice(HEADER.length, Math.max(end, 0))) as [string, string, Metadata?][];
    if (!list.every((item) => Array.isArray(item) && typeof item[0] === 'string')) return undefined;
    const metadata = list[0]?.[2] ? list.shift()![2]! : NO_METADATA;
    return { text: stored.slice(end + 1), metadata, tokens: list as unknown as ParsedEntry['tokens'] };
  } catch {
    return undefined;
  }
}

/**
 * Whether the caller may use the entry. Versions must be equal. Method and `cuts` are compared only if both have
 * them.
 */
export function isUsableBy(
  metadata: Metadata,
  version: string | undefined,
  caller: Caller | undefined,
): boolean {
  if (metadata.version !== version) return false;
  if (caller === undefined) return true;
  const { method = caller.method, cuts } = metadata;
  if (caller.method !== undefined && method !== caller.method) return false;
  if (cuts === caller.cuts || !cuts || caller.cuts === undefined) return true;
  // A put may spell out what the reader has a placeholder for: 'list:#{0}:1' is one of 'list:#{0}:#{1}'.
  const readers = caller.cuts.split(',');
  return cuts.split(',').every((cut) => readers.includes(cut));
}
