import { LRUCache } from 'lru-cache';
import type { Metadata } from '../entry.js';
import type { NearSettings } from './settings.js';

/** One entry's value in this process. It is text, so each reader decodes a value of its own. */
export interface Copy {
  readonly text: string;
  readonly metadata: Metadata;
  /** Lets a copy serve as a `Found`. It is null because what Redis has now is unknown. */
  readonly stored: null;
  readonly tags: readonly string[];
  /** The keys of those tags. */
  readonly tagKeys: readonly string[];
  readonly expiresAt: number;
}

/** A node in the linked list of invalidations. Only reads in flight refer to earlier nodes, so the list stays short. */
export interface Invalidation {
  /** What was dropped, or null for all. */
  readonly keys: readonly string[] | null;
  next?: Invalidation;
}

/** What one member has in memory. */
export class Copies {
  /** Take it before a read is sent, and pass it to `keep`. */
  lastInvalidation: Invalidation = { keys: null };
  private readonly byEntry: LRUCache<string, Copy>;
  private readonly entriesByTag = new Map<string, Set<string>>();

  constructor(private readonly limits: Pick<NearSettings, 'maxEntries' | 'maxBytes'>) {
    // The option `max` would allocate room for every entry at once.
    this.byEntry = new LRUCache({
      maxSize: limits.maxBytes,
      sizeCalculation: ({ text, tags, tagKeys }, entry) =>
        [entry, text, ...tags, ...tagKeys].reduce((bytes, part) => bytes + Buffer.byteLength(part), 0),
      onInsert: ({ tagKeys }, entry) => {
        for (const tag of tagKeys)
          this.entriesByTag.set(tag, (this.entriesByTag.get(tag) ?? new Set<string>()).add(entry));
      },
      dispose: ({ tagKeys }, entry) => {
        for (const tag of tagKeys) {
          const entries = this.entriesByTag.get(tag);
          if (entries?.delete(entry) && entries.size === 0) this.entriesByTag.delete(tag);
        }
      },
    });
  }

  get(entry: string, time: number): Copy | undefined {
    const copy = this.byEntry.get(entry);
    if (copy === undefined || time < copy.expiresAt) return copy;
    this.forget(entry);
    return undefined;
  }

  /** Keeps nothing if the entry or one of its tags was dropped while it was being read. */
  keep(entry: string, copy: Copy, readSince: Invalidation): void {
    for (let drop = readSince.next; drop !== undefined; drop = drop.next)
      if (drop.keys?.some((key) => key === entry || copy.tagKeys.includes(key)) ?? true) return;
    this.forget(entry);
    this.byEntry.set(entry, copy);
    if (this.byEntry.size > this.limits.maxEntries) this.byEntry.pop();
  }

  forget(entry: string): void {
    this.byEntry.delete(entry);
  }

  /** @param keys Entries and tags, or null for all. */
  drop(keys: readonly string[] | null): void {
    this.lastInvalidation = this.lastInvalidation.next = { keys };
    if (keys === null) return this.byEntry.clear();
    for (const key of keys) for (const entry of this.entriesByTag.get(key) ?? [key]) this.forget(entry);
  }
}
