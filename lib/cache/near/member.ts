import { setTimeout as sleep } from 'node:timers/promises';
import { ignore, now, settleWithin } from '../../core/clock.js';
import { ClientClosedError, messageOf } from '../../core/errors.js';
import type { Holds } from '../../core/holds/holds.js';
import { usable } from '../../core/holds/lease.js';
import { runInScope } from '../../core/holds/scope.js';
import type { Listener } from '../../core/redis/subscriber.js';
import { Copies } from './copies.js';
import { REGISTRY_RETENTION } from './registry.lua.js';
import type { Announcement, Registry } from './registry.js';
import type { NearSettings } from './settings.js';

const RENEWALS_PER_LEASE = 3;
const REJOIN_DELAY = 250;
/** A cache that is not read for this long stops costing its writers anything. */
const MAX_IDLE = 300_000;
/** A client's first try may come before it knows its masters. */
const SUBSCRIBE_TRIES = 20;
const SUBSCRIBE_INTERVAL = 50;

/** By then the members of a lost registry have left by themselves, unless they are frozen or have long leases. */
const REBUILD_DELAY = 1000;

const renewalTimers = new Map<number, Promise<unknown>>();

/** Leases of one length are renewed in the same tick, so that any number of caches share a command. */
function nextRenewal(interval: number): Promise<unknown> {
  if (!renewalTimers.has(interval))
    renewalTimers.set(
      interval,
      sleep(interval, undefined, { ref: false }).then(() => renewalTimers.delete(interval)),
    );
  return renewalTimers.get(interval)!;
}

/** One client's memory for one cache. Reads start its lease, and start another when that has ended. */
export class NearMember {
  private lease: NearLease | undefined;

  constructor(
    private readonly holds: Holds,
    private readonly registry: Registry,
    readonly settings: NearSettings,
  ) {}

  /** Undefined unless a lease covers a read that starts at this time. */
  copiesAt(time: number): Copies | undefined {
    const { lease, holds } = this;
    if (lease?.covers(time)) return lease.copies;
    const mayJoin = lease === undefined || time > (lease.endedAt ?? Infinity) + REJOIN_DELAY;
    if (mayJoin && !holds.isShuttingDown)
      this.lease = runInScope(undefined, () => new NearLease(holds, this.registry, this.settings));
    return undefined;
  }

  drop(key: string): void {
    this.lease?.copies.drop([key]);
  }
}

/**
 * One membership of the registry, with its subscription and the copies made under it. A failed renewal or an
 * interrupted subscription ends it for good, and drops the copies. `Announcer` states the invariant.
 */
class NearLease {
  readonly copies: Copies;
  endedAt: number | undefined;
  private readonly id: string;
  /** Every announcement up to this number has been dealt with. */
  private seen = 0;
  private validFrom = Infinity;
  private validUntil = Infinity;
  private readAt = now();
  private hasAskedToJoin = false;
  /** By channel. */
  private readonly listeners = new Map<string, Listener>();

  constructor(
    private readonly holds: Holds,
    private readonly registry: Registry,
    private readonly settings: NearSettings,
  ) {
    this.copies = new Copies(settings);
    this.id = `${settings.lease}:${holds.identity.next()}`;
    holds.onShutdown.add(this.end);
    void this.run().catch(this.warn).finally(this.end);
  }

  /** Whether a read that starts at this time may use a copy, or make one. */
  covers(time: number): boolean {
    this.readAt = time;
    return time >= this.validFrom && time < this.validUntil;
  }

  private async run(): Promise<void> {
    const { registry, id } = this;
    const interval = this.settings.lease / RENEWALS_PER_LEASE;
    if (!(await this.subscribe(registry.key + id, this.onMessage))) return;
    const warmAt = await this.join();
    // Nothing is published on the registry's name. Its subscribers show that a missing registry had members.
    if (warmAt === undefined || !(await this.subscribe(registry.key, ignore))) return;
    // The registry may have been lost before that subscription began.
    if (!(await this.renew(interval))) return;
    this.validFrom = warmAt;
    // This client's own writes then know whom to wait for, should Redis restart.
    registry.roster().catch(ignore);

    for (;;) {
      await nextRenewal(interval);
      if (now() >= this.validUntil || now() > this.readAt + MAX_IDLE) return;
      // This mends the subscriptions, or finds that they are broken.
      for (const [channel, listener] of this.listeners) this.holds.queues.messages.listen(channel, listener);
      if (registry.rosterAge > REGISTRY_RETENTION / 2) registry.roster().catch(ignore);
      if (!(await this.renew(interval))) return;
    }
  }

  /** False if the subscription did not come up. Once it has, any interruption ends the lease. */
  private async subscribe(channel: string, handle: (message: string) => void): Promise<boolean> {
    if (this.endedAt !== undefined) return false;
    let isLive = false;
    let onLive = ignore;
    const live = new Promise<void>((resolve) => (onLive = resolve));
    const listener: Listener = (message) => {
      if (message !== undefined) return handle(message);
      // The first such call says that the subscription is live, and any other that it was interrupted.
      if (isLive) return this.end();
      isLive = true;
      onLive();
    };
    this.listeners.set(channel, listener);
    for (let tries = 0; tries < SUBSCRIBE_TRIES && !isLive && this.endedAt === undefined; tries++) {
      this.holds.queues.messages.listen(channel, listener);
      await settleWithin(SUBSCRIBE_INTERVAL, live);
    }
    return isLive && this.endedAt === undefined;
  }

  /** Resolves to the time from which it may keep copies, or undefined if the lease has ended meanwhile. */
  private async join(mayRebuild = false): Promise<number | undefined> {
    if (this.endedAt !== undefined) return undefined;
    this.hasAskedToJoin = true;
    const [last, warmUp] = await this.registry.join(this.id, mayRebuild);
    if (last === 0) return sleep(REBUILD_DELAY, undefined, { ref: false }).then(() => this.join(true));
    // There is no copy yet, so no earlier announcement matters.
    if (this.seen < last) this.confirm(last);
    return now() + warmUp;
  }

  /** False if the lease cannot go on. */
  private async renew(timeout: number): Promise<boolean> {
    const askedAt = now();
    const last = await this.registry.renew(this.id);
    return last !== 0 && (await this.catchUp(last, timeout)) && this.extend(askedAt);
  }

  /** False if the lease has ended or lapsed meanwhile. */
  private extend(askedAt: number): boolean {
    if (now() >= this.validUntil) return false;
    this.validUntil = askedAt + usable(this.settings.lease);
    return true;
  }

  /** False if the subscription delivers no messages. Renewing the lease then would delay every write. */
  private async catchUp(last: number, timeout: number): Promise<boolean> {
    if (this.seen >= last) return true;
    // The message may just be behind the reply, which came on another connection.
    let isDelivering = false;
    const barrier = this.holds.queues.messages.barrier(this.registry.key + this.id);
    await settleWithin(
      timeout,
      barrier.then(() => (isDelivering = true)),
    );
    if (this.seen >= last) return true;
    this.copies.drop(null);
    this.confirm(last);
    return isDelivering;
  }

  private readonly onMessage = (message: string): void => {
    try {
      const [, previous, number, announcement] = /^(\d+) (\d+) (.*)$/s.exec(message)!;
      const [writer, keys] = JSON.parse(announcement!) as Announcement;
      this.copies.drop(Number(previous) === this.seen ? keys : null);
      this.confirm(Number(number), writer);
    } catch {
      this.end();
    }
  };

  private confirm(number: number, writer = ''): void {
    this.seen = number;
    this.registry.confirm(this.id, number, writer).catch(ignore);
  }

  private readonly warn = (error: unknown): void => {
    if (error instanceof ClientClosedError || this.endedAt !== undefined) return;
    this.holds.log.warn('near', `Cache hits come from Redis instead of memory. ${messageOf(error)}`, 10_000);
  };

  private readonly end = (): void => {
    if (this.endedAt !== undefined) return;
    const { holds, registry, id } = this;
    this.endedAt = now();
    this.validUntil = 0;
    this.copies.drop(null);
    holds.onShutdown.delete(this.end);
    for (const [channel, listener] of this.listeners) holds.queues.messages.unlisten(channel, listener);
    // Writers wait for a member until it has left, so leaving is retried. Not after a failed join: those are
    // frequent.
    const until = this.validFrom === Infinity ? 0 : now() + this.settings.lease;
    if (this.hasAskedToJoin) void holds.transport.persist(until, () => registry.leave(id));
  };
}
