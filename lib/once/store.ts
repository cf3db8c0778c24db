/** The record that the work for one key has run. */
export interface RecordStore {
  read(): Promise<[text: string | null]>;
  /** Like `read`, on the connection that has just granted the key's lock, and so never from a replaced master. */
  readUnderLock(): Promise<[text: string | null]>;
  /** Keeps the text of a record that is already there. */
  write(text: string, ttl: number): Promise<unknown>;
  /** Resolves to whether there was one. */
  delete(): Promise<boolean>;
}
