import { type CacheStore, FILLING, type FillResource, UNTAGGED, WRITING } from '../cache/store.js';
import type { Lease } from '../core/holds/resource.js';
import { answered, type Memory } from './memory.js';
import { type Holdings, MemoryResource } from './memory-resource.js';

let lastToken = 0;

/** Entries, tags and markers as in Redis, except that nothing expires. */
export function memoryCache(
  memory: Memory,
  holdings: Holdings,
  name: string,
  entries: Map<string, string>,
): CacheStore {
  const everything = `cache ${JSON.stringify([name])}`;
  const writers = (entry: string, style = 'write'): MemoryResource =>
    Object.assign(
      new MemoryResource(memory, holdings, entry, entry, style === 'read' ? 'shared' : 'exclusive'),
      { visible: false },
    );
  const isWritten = (entry: string): boolean => writers(entry).live.length > 0;
  const mayStore = (entry: string, { id }: Lease): boolean => {
    const text = entries.get(entry) ?? '';
    return text.startsWith(FILLING) && `${text} `.includes(` ${id} `);
  };
  const put = (entry: string, text = '', ttl = 0): void => {
    if (ttl > 0) entries.set(entry, text);
    else entries.delete(entry);
    memory.publish(entry);
  };

  const fill = (entry: string, line: string): FillResource => ({
    name: entry,
    key: entry,
    line,
    mode: 'exclusive',
    channels: [entry],
    unusable: undefined,
    basis: UNTAGGED,
    takesOver: false,
    value: undefined,
    take({ id }) {
      if (isWritten(entry)) return answered([-1, WRITING]);
      const text = entries.get(entry);
      const fresh = `${FILLING}${this.basis} `;
      const isFill = text?.startsWith(FILLING);
      const isRival = text?.startsWith(this.basis === UNTAGGED ? FILLING : fresh);
      if (isFill ? isRival && !this.takesOver : text !== undefined && text !== this.unusable)
        return answered([-1, text]);
      entries.set(entry, isRival ? `${text} ${id}` : fresh + id);
      return answered(0);
    },
    renew: (lease) => answered(Number(mayStore(entry, lease))),
    release(lease) {
      if (!mayStore(entry, lease)) return answered(0);
      put(entry, this.value?.text, this.value?.ttl);
      return answered(1);
    },
    revoke: async () => {},
  });

  return {
    everything,
    // Waiting for a writer would need a timer, which a test may have stopped.
    patience: 0,
    keyOf: (key) => `cache ${JSON.stringify([name, key])}`,
    tagKeyOf: (tag) => `tag ${JSON.stringify([name, tag])}`,
    read: async (entry) => [entries.get(entry) ?? null],
    fill,
    async stamp(tagKey) {
      if (isWritten(tagKey)) return [null];
      if (!entries.has(tagKey)) entries.set(tagKey, String(++lastToken));
      return [entries.get(tagKey)!];
    },
    writers,
    isBeingCleared: async () => isWritten(everything),
    beginWrite(entry, _writer, marker) {
      entries.set(entry, marker);
      return answered(1);
    },
    async endWrite(entry, _writer, marker, text, ttl) {
      put(entry, text, entries.get(entry) === marker ? ttl : 0);
      return [Number(entries.has(entry))];
    },
    evict: async (entry) => put(entry),
    clear: async () => entries.forEach((_text, entry) => put(entry)),
  };
}
