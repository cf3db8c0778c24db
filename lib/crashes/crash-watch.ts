import { now } from '../core/clock.js';
import type { Holds } from '../core/holds/holds.js';
import { isGrant, type Lease, type Resource, type Taken, type TakeReply } from '../core/holds/resource.js';
import { runInScope } from '../core/holds/scope.js';
import type { Keys } from '../core/keys.js';
import type { Transport } from '../core/redis/transport.js';
import type { Waiter } from '../core/waiting/waiter.js';
import { LockKeys } from '../primitives/lock/keys.js';
import { Evictor } from './evictor.js';
import { lockOccupants, permitOccupants } from './occupants.js';
import { Presence } from './presence.js';

/** `crashTimeout`: ties a client's leases to its presence, and has its waiters evict the dead. */
export class CrashWatch {
  private readonly presence: Presence;
  private readonly evictor: Evictor;
  /** Leases, not resources: a feature may wrap a watched lock in a resource of its own. */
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
    this.presence = new Presence(transport, presenceOf(identity.client), timeout, log, (reason) => {
      for (const lease of keeper.leases) if (this.watched.has(lease)) lease.lose(reason);
    });
  }

  /** Changes a new lock or semaphore in place, so that it keeps whatever its kind adds to the contract. */
  watch<Kind extends Resource>(resource: Kind): Kind {
    const { transport, presence } = this;
    const occupants =
      resource.mode === 'pooled'
        ? permitOccupants(transport, resource)
        : lockOccupants(transport, new LockKeys(this.keys, resource.name));
    const take = resource.take.bind(resource);
    const renew = resource.renew.bind(resource);
    resource.take = (lease, waiter) =>
      this.attempt(lease, waiter, take, (holder) => this.evictor.look(resource.key, occupants, holder));
    resource.renew = (lease, duration) => {
      presence.outlast(duration);
      return renew(lease, duration);
    };
    return resource;
  }

  close(): void {
    this.presence.close();
  }

  private attempt(
    lease: Lease,
    waiter: Waiter,
    take: Resource['take'],
    look: (holder: string | undefined) => Promise<number>,
  ): Taken {
    const { presence } = this;
    const askedAt = now();
    this.watched.add(lease);
    let request = take(lease, waiter);
    let resends = 0;
    presence.outlast(lease.duration);
    // The heartbeat's timer must not keep its first caller's scope alive.
    void runInScope(undefined, () => presence.join());

    const settle = async (reply: TakeReply): Promise<TakeReply> => {
      while (!isGrant(reply)) {
        const [retryIn, holder] = reply;
        const wait = await look(holder ?? undefined);
        if (wait === Infinity) return reply;
        if (wait > 0 || waiter.line.id !== '') return [retryIn < 0 ? wait : Math.min(retryIn, wait), holder];
        // A caller who does not wait has no next attempt.
        resends += request.sends - 1;
        request = take(lease, waiter);
        reply = await request.reply;
      }
      await presence.join();
      return reply;
    };
    return {
      reply: request.reply.then(settle),
      get sends() {
        return request.sends + resends;
      },
      // A grant that a verdict may yet undo is one whose time has run out: the core gives it up and asks again.
      get sentAt() {
        return presence.covers(Math.min(askedAt, request.sentAt)) ? request.sentAt : -Infinity;
      },
    };
  }
}
