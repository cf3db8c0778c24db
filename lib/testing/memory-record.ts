import { ANY_CALLER, type RecordStore } from '../once/store.js';

/** The runs for each entry, oldest first. */
export type Records = Map<string, { caller: string; text: string; expiresAt: number }[]>;

/** Records expire by `Date`, which fake timers move. */
export function memoryRecord(records: Records, entry: string, caller: string): RecordStore {
  const live = (): NonNullable<ReturnType<Records['get']>> =>
    (records.get(entry) ?? []).filter(({ expiresAt }) => expiresAt > Date.now());
  const find = (): string | null =>
    live().find((run) => run.caller === caller || [run.caller, caller].includes(ANY_CALLER))?.text ?? null;
  const read = async (): Promise<[string | null]> => [find()];
  return {
    read,
    readUnderLock: read,
    write: async (text, ttl) =>
      find() ?? records.set(entry, [...live(), { caller, text, expiresAt: Date.now() + ttl }]),
    delete: async () => live().length > 0 && records.delete(entry),
  };
}
