import type { Lease, Resource, Sent } from '../core/holds/resource.js';
import type { LockResource } from '../primitives/lock/resource.js';
import { MARKER } from './codec.js';

/** Stands for the holder when a fill is refused because the entry is being written. */
export const WRITING = `${MARKER}writing `;

/**
 * The right to store one loaded value. Any write or eviction voids it. When it is refused, the holder
 * is what is in the way: the entry's value, another fill's marker, or `WRITING`.
 */
export interface FillResource extends Resource {
  /** The SHA-1 of a value that the caller could not decode and may replace, or `*` for any. */
  unreadable: string;
  /** What a release leaves in the entry. Nothing, if it is not set or its TTL is 0. */
  value: { text: string; ttl: number } | undefined;
}

/** Where one cache's entries are kept. An `entry` is what `keyOf` returns. */
export interface CacheStore {
  keyOf(key: string): string;
  read(entry: string): Promise<[text: string | null]>;
  fill(entry: string): FillResource;
  /** While anyone holds this lock, no fill of the entry starts. */
  writers(entry: string, style: 'write' | 'read'): LockResource;
  /** Puts the marker in the entry's place. Replies 0 if the writer no longer holds the lock. */
  beginWrite(entry: string, writer: Lease, marker: string): Sent<number>;
  /** Stores the text if nothing has disturbed the write and `ttl` is not 0. Else empties the entry. */
  endWrite(entry: string, writer: Lease, marker: string, text: string, ttl: number): Promise<unknown>;
  evict(entry: string): Promise<unknown>;
  /** Markers are entries too, so this finds and voids every fill that began before it. */
  clear(): Promise<void>;
}
