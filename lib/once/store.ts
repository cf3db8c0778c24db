import { SharedReads } from '../cache/shared-reads.js';
import type { Keys } from '../core/keys.js';
import type { Transport } from '../core/redis/transport.js';
import { checkRecord, forgetRecord, readRecord, writeRecord } from './record.lua.js';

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

/** A longer result would hold up the grants behind it, so it is read over a connection for data. */
const LONGEST_BESIDE_GRANTS = 16_384;

/** One client's records, by entry and caller. */
export function redisRecords(
  transport: Transport,
  keys: Keys,
): (entry: string, caller: string) => RecordStore {
  const keysOf = (entry: string): [record: string, callers: string] => [
    keys.own('done', keys.main(entry)),
    keys.own('done-by', keys.main(entry)),
  ];
  const reads = new SharedReads((id) => {
    const [entry, caller] = JSON.parse(id) as [string, string];
    return transport.submit(readRecord, keysOf(entry), [caller]);
  });
  return (entry, caller) => {
    const both = keysOf(entry);
    return {
      read: () => reads.read(JSON.stringify([entry, caller])),
      async readUnderLock() {
        const reply = await transport.run(checkRecord, both, [caller, LONGEST_BESIDE_GRANTS]);
        if (typeof reply !== 'number') return reply;
        const [text] = await transport.run(readRecord, both, [caller]);
        // Only the lock's own connection may say that there is no record.
        if (text !== null) return [text];
        return (await transport.run(checkRecord, both, [caller, Number.MAX_SAFE_INTEGER])) as [string | null];
      },
      write: (text, ttl) => transport.run(writeRecord, both, [caller, text, ttl]),
      delete: async () => (await transport.run(forgetRecord, both, [])) > 0,
    };
  };
}
