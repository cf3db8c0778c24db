import { type Keys, startingWith } from '../../core/keys.js';
import type { Transport } from '../../core/redis/transport.js';
import { type Holder, parseHolder } from '../../diagnosis/holders.js';
import { scan } from '../../servers/scan.js';
import { LockKeys } from '../lock/keys.js';
import { toTimeToLive } from '../lock/lock.js';
import { MAX_LISTED, sampleFields, snapshot } from './inspection.lua.js';

export interface LockWaiter {
  host: string | null;
  pid: number | null;
  mode: 'read' | 'write';
}

export interface LockInfo {
  name: string;
  mode: 'write' | 'read' | 'free';
  /** Milliseconds until it expires: 0 if free, Infinity if it has no TTL. */
  ttl: number;
  /** Oldest first; at most 500. */
  holders: Holder[];
  /** Places in the queue: one for each waiting process and mode, or for each caller of a fair lock. */
  waiting: number;
  /** The first 500 places. Java's waiters leave no trace, and are not among them. */
  waiters: LockWaiter[];
}

export async function inspectLock(transport: Transport, keys: Keys, name: string): Promise<LockInfo> {
  const { main, queue, readers } = new LockKeys(keys, name);
  const [mode, ttl, fields, waiting, tickets] = await transport.run(snapshot, [main, queue, readers], []);
  // A Java writer that also reads has two fields.
  const holders = new Map(
    (mode === 'string' ? [''] : fields).map(parseHolder).map((holder) => [holder.id, holder]),
  );
  return {
    name,
    mode: mode === 'string' ? 'write' : mode,
    ttl: toTimeToLive(ttl),
    holders: [...holders.values()].sort((a, b) => (b.age ?? 0) - (a.age ?? 0)).slice(0, MAX_LISTED),
    waiting,
    waiters: tickets.map(([line, wanted]) => {
      const { host, pid } = parseHolder(line);
      return { host, pid, mode: wanted };
    }),
  };
}

/** Every lock under the prefix that this library or Java Redisson holds, by name. */
export async function listLocks(transport: Transport, keys: Keys): Promise<LockInfo[]> {
  const locks = new Map<string, LockInfo>();
  const examine = async (key: string): Promise<void> => {
    const fields = await transport.run(sampleFields, [key], []);
    if (!fields.some((field) => parseHolder(field).client !== 'other')) return;
    const info = await inspectLock(transport, keys, key.slice(keys.prefix.length));
    if (info.mode !== 'free') locks.set(key, info);
  };
  for await (const page of scan(transport, startingWith(keys.prefix), 'hash')) {
    await Promise.all(page.filter((key) => !keys.isInternal(key)).map(examine));
  }
  return [...locks.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}
