import type { RecordStore } from '../once/store.js';

export type Records = Map<string, { text: string; expiresAt: number }>;

/** Records expire by `Date`, which fake timers move. */
export function memoryRecord(records: Records, entry: string): RecordStore {
  const find = (): string | null => {
    const record = records.get(entry);
    return record !== undefined && record.expiresAt > Date.now() ? record.text : null;
  };
  const read = async (): Promise<[string | null]> => [find()];
  return {
    read,
    readUnderLock: read,
    write: async (text, ttl) => find() ?? records.set(entry, { text, expiresAt: Date.now() + ttl }),
    delete: async () => find() !== null && records.delete(entry),
  };
}
