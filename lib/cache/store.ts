import type { Lease, Lockable } from '../core/holds/lockable.js';
import type { StoredLock } from '../primitives/lock/stored-lock.js';
import { MARKER } from './codec.js';
import type { NearMember } from './near/member.js';
import type { NearSettings } from './near/settings.js';

/** The holder that a refused fill reports while the entry is being written. */
export const WRITING = `${MARKER}writing `;
/**
 * Starts a fill's marker. Its `tagDigest` follows, then the id of each load that may store, and last
 * `@<due>:<pause>:<readerKind>`: when one more load may start, how long after the one before, and whom it serves.
 */
export const FILLING = `${MARKER}fill `;
/** The `tagDigest` of a fill without tags. */
export const UNTAGGED = '-';
/** The `readerKind` of a call without a decorator or a version. */
export const ANY_READER = '';
/** A fresh load starts this long after one that has not ended. Each further one waits twice as long as the last. */
export const FIRST_TAKEOVER = 4000;
export const LONGEST_TAKEOVER = 60_000;

/** An entry's text, and perhaps how long the store will keep it, as of one moment. */
export type Reading = readonly [text: string | null, life?: number];
export type TimedReading = [text: string | null, life: number];

/** Whether a fill was refused for a write, or for a load whose value will be of no use to this reader. */
export function isWriteOrOtherLoad(holder: string, readerKind: string): boolean {
  if (!holder.startsWith(FILLING)) return holder === WRITING;
  const loader = / @\d+:\d+:(\S+)/.exec(holder)?.[1];
  return loader !== undefined && readerKind !== ANY_READER && loader !== readerKind;
}

/**
 * A fill is the right to store one loaded value. Any write or eviction cancels it. A refused attempt reports as
 * its holder another fill's marker, `WRITING`, or the entry's value, with that value's TTL as the retry time.
 */
export interface LockableFill extends Lockable {
  /** A stored text that is of no use to the caller, who may replace it. */
  unusable: string | undefined;
  /** A digest of the caller's tag tokens. A tagged fill replaces one with another digest. */
  tagDigest: string;
  /** The id of an entry that stays in place until the load replaces it. The fill is void once that has gone. */
  kept: string | undefined;
  /** A digest of the method and version. Readers with the same one can use each other's loads. */
  readerKind: string;
  /** When to share a fill that is in the way. Whichever load ends first then stores. */
  takesOver: 'never' | 'when due' | 'now';
  /** What a release leaves in the entry. With a TTL of 0, nothing. If it is not set, only an entry that was kept. */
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
  readonly maxWaitForWriter: number;
  keyOf(key: string): string;
  tagKeyOf(tag: string): string;
  /** Answers from a request that is sent after this call, never from an earlier one. */
  read(entry: string): Promise<[text: string | null]>;
  /** Like `read`, with the entry's life. */
  readTimed(entry: string): Promise<TimedReading>;
  fill(entry: string, queue: string): LockableFill;
  /** The tag's token, which then lives at least this long. Tokens never repeat. Null during a write. */
  ensureToken(tagKey: string, life: number): Promise<[token: string | null]>;
  /** While anyone holds this lock, no fill of the entry starts. */
  writers(entry: string, style: 'write' | 'read'): StoredLock;
  /** Whether anyone holds the writers' lock of `everything`. */
  isBeingCleared(): Promise<boolean>;
  /** Puts the marker in the entry's place, unless the writer no longer holds the lock. */
  beginWrite(
    entry: string,
    writer: Lease,
    marker: string,
  ): Promise<{ isMarked: boolean; wasSentOnce: boolean }>;
  /** Stores the text if nothing has disturbed the write and `ttl` is not 0. Else empties the entry and resolves to false. */
  endWrite(entry: string, writer: Lease, marker: string, text: string, ttl: number): Promise<boolean>;
  evict(entry: string): Promise<unknown>;
  /** Markers are entries too, so this finds and voids every fill that began before it. */
  clear(): Promise<void>;
  /** Absent if entries are in memory anyway. Writes and evictions resolve only once no member of the near cache has a copy. */
  member?(settings: NearSettings): NearMember;
}

/** Evicts entries, tags or `everything`. It waits for all of them, even if one fails. */
export async function evictKeys(store: CacheStore, keys: readonly string[]): Promise<void> {
  const evictions = keys.map((key) => (key === store.everything ? store.clear() : store.evict(key)));
  for (const outcome of await Promise.allSettled(evictions))
    if (outcome.status === 'rejected') throw outcome.reason;
}
