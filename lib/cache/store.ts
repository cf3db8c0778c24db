import type { Lease, Resource, Sent } from '../core/holds/resource.js';
import type { LockResource } from '../primitives/lock/resource.js';
import { MARKER } from './codec.js';
import type { Holder } from './near/holder.js';
import type { NearSettings } from './near/settings.js';

/** Stands for the holder when a fill is refused because the entry is being written. */
export const WRITING = `${MARKER}writing `;
/** Starts a fill's marker. Its `basis` follows, and then the id of each load that may store. */
export const FILLING = `${MARKER}fill `;
/** The `basis` of a fill without tags. */
export const UNTAGGED = '-';

/**
 * The right to store one loaded value. Any write or eviction voids it. When it is refused, the holder
 * is what is in the way: the entry's value, another fill's marker, or `WRITING`.
 */
export interface FillResource extends Resource {
  /** A stored text that is of no use to the caller, who may replace it. */
  unusable: string | undefined;
  /** One word for the state of the caller's tags. A tagged fill replaces one with another basis. */
  basis: string;
  /** Whether to share a fill that is in the way. Whichever load ends first then stores. */
  takesOver: boolean;
  /** What a release leaves in the entry. Nothing, if it is not set or its TTL is 0. */
  value: { text: string; ttl: number } | undefined;
}

/**
 * Where one cache's entries are kept. An `entry` is what `keyOf` returns. A tag is kept like an entry whose
 * text is a token, so what `tagKeyOf` returns can be read, evicted and locked in the same way.
 */
export interface CacheStore {
  /** Stands for every entry, and has only a writers' lock. */
  readonly everything: string;
  /** How long a reader waits for a writer. */
  readonly patience: number;
  keyOf(key: string): string;
  tagKeyOf(tag: string): string;
  /** By a request that is sent after this call. */
  read(entry: string): Promise<[text: string | null]>;
  fill(entry: string, line: string): FillResource;
  /** The tag's token, which lives at least this long. A new one was never used before. Null during a write. */
  stamp(tagKey: string, life: number): Promise<[token: string | null]>;
  /** While anyone holds this lock, no fill of the entry starts. */
  writers(entry: string, style: 'write' | 'read'): LockResource;
  /** Whether anyone holds the writers' lock of `everything`. */
  isBeingCleared(): Promise<boolean>;
  /** Puts the marker in the entry's place. Replies 0 if the writer no longer holds the lock. */
  beginWrite(entry: string, writer: Lease, marker: string): Sent<number>;
  /** Stores the text if nothing has disturbed the write and `ttl` is not 0. Else empties the entry. */
  endWrite(
    entry: string,
    writer: Lease,
    marker: string,
    text: string,
    ttl: number,
  ): Promise<[stored: number]>;
  evict(entry: string): Promise<unknown>;
  /** Markers are entries too, so this finds and voids every fill that began before it. */
  clear(): Promise<void>;
  /** Absent if entries are in memory anyway. Writes and evictions resolve only once no holder has a copy. */
  holder?(settings: NearSettings): Holder;
}

/** Empties entries, tags or `everything`. It waits for all of them, even if one fails. */
export async function empty(store: CacheStore, keys: readonly string[]): Promise<void> {
  const evictions = keys.map((key) => (key === store.everything ? store.clear() : store.evict(key)));
  for (const outcome of await Promise.allSettled(evictions))
    if (outcome.status === 'rejected') throw outcome.reason;
}
