import { SharedReads } from '../cache/shared-reads.js';
import type { Keys } from '../core/keys.js';
import { Script } from '../core/redis/script.js';
import type { Transport } from '../core/redis/transport.js';
import type { RecordStore } from './store.js';

/** A longer result would hold up the grants behind it, so it is read over a connection for data. */
const LONGEST_BESIDE_GRANTS = 16_384;

const read = new Script<[text: string | null], [record: string], []>({
  name: 'once.read',
  keys: ['record'],
  args: [],
  bulky: true,
  body: `
  return { redis.call('GET', record) }`,
});

/** Replies with the length of a text that is too long. `needsReplicas` puts it on the grants' connection. */
const check = new Script<[text: string | null] | number, [record: string], [longest: number]>({
  name: 'once.check',
  keys: ['record'],
  args: ['longest'],
  needsReplicas: () => false,
  body: `
  local text = redis.call('GET', record)
  return text and #text > tonumber(longest) and #text or { text }`,
});

const write = new Script<number, [record: string], [text: string, ttl: number]>({
  name: 'once.record',
  keys: ['record'],
  args: ['text', 'ttl'],
  batchSize: 8,
  bulky: true,
  needsReplicas: () => true,
  body: `
  -- A write that Redis allows when out of memory; after one, it allows the rest.
  redis.call('PEXPIRE', record, ttl)
  -- A repeat writes too, so that a WAIT on this connection covers the first run.
  redis.call('SET', record, redis.call('GET', record) or text, 'PX', ttl)
  return 1`,
});

/** A repeat must not delete the record of a later run. */
const forget = new Script<number, [record: string], []>({
  name: 'once.forget',
  keys: ['record'],
  args: [],
  once: true,
  batchSize: 1,
  needsReplicas: (deleted) => deleted === 1,
  body: `
  return redis.call('DEL', record)`,
});

/** One client's records, by entry. */
export function redisRecords(transport: Transport, keys: Keys): (entry: string) => RecordStore {
  const reads = new SharedReads(transport, read);
  return (entry) => redisRecord(transport, reads, keys.own('done', keys.main(entry)));
}

function redisRecord(
  transport: Transport,
  reads: SharedReads<[text: string | null]>,
  key: string,
): RecordStore {
  return {
    read: () => reads.read(key),
    async readUnderLock() {
      const reply = await transport.run(check, [key], [LONGEST_BESIDE_GRANTS]);
      if (typeof reply !== 'number') return reply;
      const [text] = await transport.run(read, [key], []);
      // Only the lock's own connection may say that there is no record.
      if (text !== null) return [text];
      return (await transport.run(check, [key], [Number.MAX_SAFE_INTEGER])) as [string | null];
    },
    write: (text, ttl) => transport.run(write, [key], [text, ttl]),
    delete: async () => (await transport.run(forget, [key], [])) === 1,
  };
}
