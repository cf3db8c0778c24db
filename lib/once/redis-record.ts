import type { Keys } from '../core/keys.js';
import { Script } from '../core/redis/script.js';
import type { Transport } from '../core/redis/transport.js';
import type { RecordStore } from './store.js';

type ReadScript = Script<[text: string | null], [record: string], []>;

const READ = `
  return { redis.call('GET', record) }`;

const read: ReadScript = new Script({ name: 'once.read', keys: ['record'], args: [], body: READ });

const readUnderLock: ReadScript = new Script({
  name: 'once.check',
  keys: ['record'],
  args: [],
  needsReplicas: () => false,
  body: READ,
});

const write = new Script<number, [record: string], [text: string, ttl: number]>({
  name: 'once.record',
  keys: ['record'],
  args: ['text', 'ttl'],
  batchSize: 8,
  needsReplicas: () => true,
  body: `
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

export function redisRecord(transport: Transport, keys: Keys, entry: string): RecordStore {
  const key = keys.own('done', keys.main(entry));
  return {
    read: () => transport.run(read, [key], []),
    readUnderLock: () => transport.run(readUnderLock, [key], []),
    write: (text, ttl) => transport.run(write, [key], [text, ttl]),
    delete: async () => (await transport.run(forget, [key], [])) === 1,
  };
}
