import { MARKER } from '../cache/codec.js';
import { type CacheStore, type FillResource, WRITING } from '../cache/store.js';
import type { Lease } from '../core/holds/resource.js';
import { Busy } from '../core/waiting/answers.js';
import { answered, type Memory } from './memory.js';
import { type Holdings, MemoryResource } from './memory-resource.js';

/** Entries and markers as in Redis, except that nothing expires. */
export function memoryCache(
  memory: Memory,
  holdings: Holdings,
  name: string,
  entries: Map<string, string>,
): CacheStore {
  const writers = (entry: string, style = 'write'): MemoryResource =>
    Object.assign(
      new MemoryResource(memory, holdings, entry, entry, style === 'read' ? 'shared' : 'exclusive'),
      { visible: false },
    );
  const markerOf = ({ id }: Lease): string => `${MARKER}fill ${id}`;
  const put = (entry: string, text = '', ttl = 0): void => {
    if (ttl > 0) entries.set(entry, text);
    else entries.delete(entry);
    memory.publish(entry);
  };

  const fill = (entry: string): FillResource => ({
    name: entry,
    key: entry,
    line: entry,
    mode: 'exclusive',
    channels: [entry],
    unreadable: '',
    value: undefined,
    take(lease, waiter) {
      const text = entries.get(entry);
      const isWritten = writers(entry).live.length > 0;
      // Waiting for the writer would need a timer, which a test may have stopped.
      if (isWritten) waiter.line.refuse(waiter, new Busy(0));
      if (isWritten || (text !== undefined && this.unreadable === ''))
        return answered([-1, isWritten ? WRITING : text]);
      entries.set(entry, markerOf(lease));
      return answered(0);
    },
    renew: (lease) => answered(Number(entries.get(entry) === markerOf(lease))),
    release(lease) {
      if (entries.get(entry) !== markerOf(lease)) return answered(0);
      put(entry, this.value?.text, this.value?.ttl);
      return answered(1);
    },
    revoke: async () => {},
  });

  return {
    keyOf: (key) => `cache ${JSON.stringify([name, key])}`,
    read: async (entry) => [entries.get(entry) ?? null],
    fill,
    writers,
    beginWrite(entry, _writer, marker) {
      entries.set(entry, marker);
      return answered(1);
    },
    endWrite: async (entry, _writer, marker, text, ttl) =>
      put(entry, text, entries.get(entry) === marker ? ttl : 0),
    evict: async (entry) => put(entry),
    clear: async () => entries.forEach((_text, entry) => put(entry)),
  };
}
