import { now } from '../../core/clock.js';
import type { Transport } from '../../core/redis/transport.js';
import {
  REGISTRY_RETENTION,
  announceChange,
  confirmChange,
  joinRegistry,
  leaveRegistry,
  readRoster,
  renewMember,
  type RosterReply,
} from './registry.lua.js';

/**
 * After a flush that leaves every known member subscribed, a writer waits at most this long for one that it has
 * not seen and that has lost its subscription too. It is the default lease.
 */
const MAX_WAIT_FOR_UNSEEN = 1000;

/** The members of a near cache at one moment. A member is a client that keeps copies in memory. */
export interface Roster {
  /** Differs once Redis has lost the registry. */
  readonly epoch: number;
  /** The number of the last announcement. */
  readonly last: number;
  /** A member serves nothing after `endsAt` unless it has dealt with announcement `last`. */
  readonly members: ReadonlyMap<string, { endsAt: number; confirmed: number }>;
}

/** What a writer tells the members: its name, and the entries and tags that it changed, or null for all. */
export type Announcement = [writer: string, keys: string[] | null];

/** One cache's list of members in Redis, as one client sees it. */
export class Registry {
  /** Until when members that Redis has forgotten may still be serving. */
  forgottenUntil = 0;
  private known: (Roster & { askedAt: number }) | undefined;
  /** When each length of lease was last seen in a roster. */
  private readonly leasesSeenAt = new Map<number, number>();

  /** @param key Followed by a member's id or a writer's name, it is also their channel. */
  constructor(
    private readonly transport: Transport,
    readonly key: string,
  ) {}

  get hadMembers(): boolean {
    return this.known !== undefined && this.known.members.size > 0;
  }

  /** How long ago the latest roster was asked for. */
  get rosterAge(): number {
    return now() - (this.known?.askedAt ?? -Infinity);
  }

  async roster(): Promise<Roster> {
    return this.record(now(), await this.transport.run(readRoster, [this.key], [this.keepsRegistry]));
  }

  async announce(announcement: Announcement): Promise<Roster> {
    return this.record(
      now(),
      await this.transport.run(
        announceChange,
        [this.key],
        [JSON.stringify(announcement), this.keepsRegistry],
      ),
    );
  }

  join(member: string, mayRebuild: boolean): Promise<[last: number, warmUp: number]> {
    return this.transport.run(joinRegistry, [this.key], [member, mayRebuild ? 1 : 0]);
  }

  renew(member: string): Promise<number> {
    return this.transport.run(renewMember, [this.key], [member]);
  }

  confirm(member: string, number: number, writer: string): Promise<unknown> {
    return this.transport.run(confirmChange, [this.key], [member, number, writer]);
  }

  leave(member: string): Promise<unknown> {
    return this.transport.run(leaveRegistry, [this.key], [member]);
  }

  private get keepsRegistry(): 0 | 1 {
    return this.longestRecentLease() > 0 ? 1 : 0;
  }

  /** 0 if no member has been seen within REGISTRY_RETENTION. */
  private longestRecentLease(): number {
    for (const [lease, seenAt] of this.leasesSeenAt)
      if (now() - seenAt > REGISTRY_RETENTION) this.leasesSeenAt.delete(lease);
    return Math.max(0, ...this.leasesSeenAt.keys());
  }

  private record(askedAt: number, [epoch, age, last, replies]: RosterReply): Roster {
    const time = now();
    const members = new Map(
      replies.map(([id, remaining, confirmed]) => [id, { endsAt: time + remaining, confirmed }]),
    );
    // A new epoch means that Redis lost the registry. A member that lost its subscription with it, and is cut
    // off, serves on unaware. It may have joined since the last roster, so any lease seen lately counts.
    if (this.known !== undefined && this.known.epoch !== epoch) {
      const isIntact = this.hadMembers && [...this.known.members.keys()].every((id) => members.has(id));
      const wait = Math.min(this.longestRecentLease(), isIntact ? MAX_WAIT_FOR_UNSEEN : Infinity);
      this.forgottenUntil = Math.max(this.forgottenUntil, time - age + wait);
    }
    for (const id of members.keys()) this.leasesSeenAt.set(parseInt(id), time);
    this.known = { epoch, last, members, askedAt };
    return this.known;
  }
}
