/** The caller id of `getOnce()`, which shares the record of whichever method ran first. */
export const ANY_CALLER = '';

/** Stores the result of one caller's run for one key. */
export interface RecordStore {
  read(): Promise<[text: string | null]>;
  /** Like `read`, on the connection that has just granted the key's lock, and so never from a replaced master. */
  readUnderLock(): Promise<[text: string | null]>;
  /** Keeps the text of a record that is already there. */
  write(text: string, ttl: number): Promise<unknown>;
  /** Deletes every caller's record of the key. Resolves to whether there was one. */
  delete(): Promise<boolean>;
}
