import type { Lease, Lockable } from '../core/holds/lockable.js';
import type { Transport } from '../core/redis/transport.js';
import type { LockKeys } from '../primitives/lock/keys.js';
import { leaveQueue } from '../primitives/lock/queue.lua.js';
import { redisLock } from '../primitives/lock/redis-lock.js';
import { sampleLock, samplePermits } from './presence.lua.js';

/** A lease, or a place in a queue, that may keep a waiter out. */
export interface Blocker {
  /** Starts with the id of its client, if that is one of this library's. */
  readonly id: string;
  evict(): Promise<unknown>;
}

/** Lists the holders and queued waiters that block one lockable. */
export interface Blockers {
  /** The holder that a refused attempt reported, if it holds exclusively. */
  sole(holder: string): Blocker | undefined;
  sample(): Promise<Blocker[]>;
}

const WRITER = ':write';

export function lockBlockers(transport: Transport, keys: LockKeys): Blockers {
  const { main, queue, tag } = keys;
  const toBlocker = (entry: string): Blocker => {
    // A dead process's place in a fair queue would otherwise keep the freed lock idle for seconds.
    if (entry.includes('#'))
      return { id: entry, evict: () => transport.run(leaveQueue, [main, queue], [entry, 1, tag]) };
    return entry.endsWith(WRITER)
      ? holderOf(redisLock(transport, keys, 'write', 'own'), entry.slice(0, -WRITER.length), 1)
      : holderOf(redisLock(transport, keys, 'read', 'own'), entry, 1);
  };
  return {
    sole: (holder) => (holder.endsWith(WRITER) ? toBlocker(holder) : undefined),
    sample: async () => (await transport.run(sampleLock, [main, queue], [])).map(toBlocker),
  };
}

export function permitBlockers(transport: Transport, semaphore: Lockable): Blockers {
  return {
    sole: () => undefined,
    sample: async () =>
      (await transport.run(samplePermits, [semaphore.key], [])).flatMap((member) => {
        // Leaves out the sum, and revoked ids, which have no permits.
        const [, permits, id] = /^([1-9]\d*) (.*)$/.exec(member) ?? [];
        return id === undefined ? [] : [holderOf(semaphore, id, Number(permits))];
      }),
  };
}

/** Evicting a holder is the release that it would have sent itself. */
function holderOf(lockable: Lockable, id: string, permits: number): Blocker {
  const lease: Lease = { id, permits, duration: 0, renewed: false, changed: false, idleTime: 0 };
  return { id, evict: () => lockable.release(lease).reply };
}
