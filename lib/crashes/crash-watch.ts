import { now } from '../core/clock.js';
import type { Holds } from '../core/holds/holds.js';
import {
  isGrant,
  type Lease,
  type Lockable,
  type SentAttempt,
  type TakeReply,
} from '../core/holds/lockable.js';
import { runInScope } from '../core/holds/scope.js';
import type { Keys } from '../core/keys.js';
import type { Transport } from '../core/redis/transport.js';
import type { Waiter } from '../core/waiting/waiter.js';
import { LockKeys } from '../primitives/lock/keys.js';
import type { StoredLock } from '../primitives/lock/stored-lock.js';
import type { StoredPermits } from '../primitives/permit-semaphore/permit-semaphore.js';
import { lockBlockers, permitBlockers } from './blockers.js';
import { Evictor } from './evictor.js';
import { Presence } from './presence.js';

/** `crashTimeout`: ties a client's leases to its presence, and has its waiters evict dead clients. */
export class CrashWatch {
  private readonly presence: Presence;
  private readonly evictor: Evictor;
  /** Leases, not lockables: a feature may wrap a watched lock in a lockable of its own. */
  private readonly watched = new WeakSet<Lease>();

  constructor(
    private readonly transport: Transport,
    private readonly keys: Keys,
    holds: Holds,
    timeout: number,
  ) {
    const { identity, keeper, log } = holds;
    const presenceOf = (client: string): string => keys.own('presence', keys.main(client));
    this.evictor = new Evictor(transport, presenceOf, identity.client, timeout, log);
    this.presence = new Presence(
      transport,
      presenceOf(identity.client),
      timeout,
      holds.watchdog,
      (reason) => {
        for (const lease of keeper.leases) if (this.watched.has(lease)) lease.lose(reason);
      },
    );
  }

  /** Rejects if the Redis user lacks a right that `crashTimeout` needs. */
  start(): Promise<void> {
    return runInScope(undefined, () => this.presence.start());
  }

  /** Changes a new lock or semaphore in place, so that it keeps whatever its kind adds to the contract. */
  watch<Kind extends StoredLock | StoredPermits>(lockable: Kind): Kind {
    const { transport, presence } = this;
    const blockers =
      lockable.mode === 'pooled'
        ? permitBlockers(transport, lockable)
        : lockBlockers(transport, new LockKeys(this.keys, lockable.name));
    const take = lockable.take.bind(lockable);
    const renew = lockable.renew.bind(lockable);
    lockable.take = (lease, waiter) =>
      this.attempt(lease, waiter, take, (holder) => this.evictor.evictDead(lockable.key, blockers, holder));
    // Every attempt must pass through here.
    lockable.takeFirst = undefined;
    lockable.renew = (lease, duration) => {
      presence.keepFor(duration);
      return renew(lease, duration);
    };
    if ('used' in lockable) {
      lockable.used = this.inOrder(lockable.used.bind(lockable));
    } else {
      lockable.state = this.inOrder(lockable.state.bind(lockable));
      lockable.force = this.inOrder(lockable.force.bind(lockable));
    }
    return lockable;
  }

  close(): void {
    this.presence.close();
  }

  private join(): Promise<void> | undefined {
    // The heartbeat's timer must not keep its first caller's scope alive.
    return runInScope(undefined, () => this.presence.join());
  }

  /** Keeps a call behind the attempts that were made before it, and are waiting for the first heartbeat. */
  private inOrder<Args extends unknown[], Reply>(
    send: (...args: Args) => Promise<Reply>,
  ): (...args: Args) => Promise<Reply> {
    return (...args) => this.presence.joining?.then(() => send(...args)) ?? send(...args);
  }

  private attempt(
    lease: Lease,
    waiter: Waiter,
    take: Lockable['take'],
    evictDead: (holder: string | undefined) => Promise<number>,
  ): SentAttempt {
    const { presence } = this;
    this.watched.add(lease);
    lease.checkOwner = presence.checkDeadline;
    presence.keepFor(lease.duration);
    let request: SentAttempt | undefined;
    let askedAt = Infinity;
    let resends = 0;

    const ask = async (): Promise<TakeReply> => {
      askedAt = now();
      for (;;) {
        request = take(lease, waiter);
        const reply = await request.reply;
        if (isGrant(reply)) return reply;
        const [retryIn, holder] = reply;
        const wait = await evictDead(holder ?? undefined);
        if (wait === Infinity) return reply;
        if (wait > 0 || waiter.queue.id !== '') return [retryIn < 0 ? wait : Math.min(retryIn, wait), holder];
        // A caller who does not wait has no next attempt.
        resends += request.sends - 1;
      }
    };
    return {
      // Redis must know the client first, or a crash right after the grant would leave nobody to find dead.
      reply: this.join()?.then(ask) ?? ask(),
      get sends() {
        return (request?.sends ?? 0) + resends;
      },
      // A grant from before the current term may be evicted. Reported as expired, it is released and retried.
      get sentAt() {
        return request && presence.isInTerm(askedAt) ? request.sentAt : -Infinity;
      },
    };
  }
}
