import { parseEntry } from '../cache/entry.js';
import {
  ANY_READER,
  type CacheStore,
  FILLING,
  type LockableFill,
  FIRST_TAKEOVER,
  LONGEST_TAKEOVER,
  UNTAGGED,
  WRITING,
} from '../cache/store.js';
import { now } from '../core/clock.js';
import type { Lease } from '../core/holds/lockable.js';
import { answered, type Memory } from './memory.js';
import { type Holdings, MemoryLockable } from './memory-lockable.js';

let lastToken = 0;

/** Entries, tags and markers as in Redis. Values expire by `Date`, which fake timers move, and nothing else does. */
export function memoryCache(memory: Memory, holdings: Holdings, name: string): CacheStore {
  const entries = new Map<string, { text: string; expiresAt: number }>();
  const everything = `cache ${JSON.stringify([name])}`;
  const writers = (entry: string, style = 'write'): MemoryLockable =>
    Object.assign(
      new MemoryLockable(memory, holdings, entry, entry, style === 'read' ? 'shared' : 'exclusive'),
      { visible: false },
    );
  const isWritten = (entry: string): boolean => writers(entry).live.length > 0;
  const lifeOf = (key: string): number => (entries.get(key)?.expiresAt ?? 0) - Date.now();
  const read = (key: string): string | undefined => (lifeOf(key) > 0 ? entries.get(key)!.text : undefined);
  const set = (key: string, text: string, ttl = Infinity): unknown =>
    entries.set(key, { text, expiresAt: Date.now() + ttl });
  const put = (entry: string, text = '', ttl = 0): void => {
    if (ttl > 0) set(entry, text, ttl);
    else entries.delete(entry);
    memory.publish(entry);
  };

  const markerKey = ({ key, kept }: LockableFill): string =>
    kept !== undefined && parseEntry(read(key) ?? '')?.metadata.id === kept ? `${key} ${kept}` : key;
  const mayStore = (lockable: LockableFill, { id }: Lease): boolean => {
    const text = read(markerKey(lockable)) ?? '';
    return text.startsWith(FILLING) && text.includes(` ${id} `);
  };

  const fill = (entry: string, queue: string): LockableFill => ({
    name: entry,
    key: entry,
    queue,
    mode: 'exclusive',
    channels: [entry],
    unusable: undefined,
    kept: undefined,
    tagDigest: UNTAGGED,
    readerKind: ANY_READER,
    takesOver: 'when due',
    value: undefined,
    take({ id }) {
      if (isWritten(entry)) return answered([-1, WRITING]);
      const key = markerKey(this);
      const text = read(key);
      let [loads, pause] = [FILLING + this.tagDigest, FIRST_TAKEOVER];
      if (text?.startsWith(this.tagDigest === UNTAGGED ? FILLING : `${loads} `)) {
        const [, earlier, due, lastPause] = /(.*) @(\d+):(\d+):/.exec(text)!;
        const wait = { never: Infinity, 'when due': Number(due) - now(), now: 0 }[this.takesOver];
        if (wait > 0) return answered([wait, text]);
        [loads, pause] = [earlier!, Math.min(2 * Number(lastPause), LONGEST_TAKEOVER)];
      } else if (text !== undefined && !text.startsWith(FILLING) && text !== this.unusable) {
        return answered([lifeOf(entry), text]);
      }
      set(key, `${loads} ${id} @${Math.ceil(now() + pause)}:${pause}:${this.readerKind}`);
      return answered(0);
    },
    renew(lease) {
      return answered(Number(mayStore(this, lease)));
    },
    release(lease) {
      if (!mayStore(this, lease)) return answered(0);
      entries.delete(markerKey(this));
      if (this.value) put(entry, this.value.text, this.value.ttl);
      else memory.publish(entry);
      return answered(1);
    },
    revoke: async () => {},
  });

  return {
    everything,
    // Waiting for a writer would need a timer, which a test may have stopped.
    maxWaitForWriter: 0,
    keyOf: (key) => `cache ${JSON.stringify([name, key])}`,
    tagKeyOf: (tag) => `tag ${JSON.stringify([name, tag])}`,
    read: async (entry) => [read(entry) ?? null],
    readTimed: async (entry) => [read(entry) ?? null, lifeOf(entry)],
    fill,
    async ensureToken(tagKey) {
      if (isWritten(tagKey)) return [null];
      if (!entries.has(tagKey)) set(tagKey, String(++lastToken));
      return [read(tagKey)!];
    },
    writers,
    isBeingCleared: async () => isWritten(everything),
    async beginWrite(entry, _writer, marker) {
      set(entry, marker);
      return { isMarked: true, wasSentOnce: true };
    },
    async endWrite(entry, _writer, marker, text, ttl) {
      put(entry, text, read(entry) === marker ? ttl : 0);
      return entries.has(entry);
    },
    evict: async (entry) => put(entry),
    clear: async () => entries.forEach((_text, entry) => put(entry)),
  };
}
