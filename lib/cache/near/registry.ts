import { now } from '../../core/clock.js';
import type { Transport } from '../../core/redis/transport.js';
import {
  AFTERLIFE,
  announceChange,
  confirmChange,
  joinRegistry,
  leaveRegistry,
  readRoster,
  renewHolder,
  type RosterReply,
} from './registry.lua.js';

/** Who kept a cache near at one moment. */
export interface Roster {
  /** Differs once Redis has lost the registry. */
  readonly epoch: number;
  /** The number of the last announcement. */
  readonly last: number;
  /** A holder serves nothing after `endsAt` unless it has dealt with announcement `last`. */
  readonly holders: ReadonlyMap<string, { endsAt: number; confirmed: number }>;
}

/** What a writer tells the holders: its name, and the entries and tags that it changed, or null for all. */
export type News = [writer: string, keys: string[] | null];

/** One cache's list of holders in Redis, as one client sees it. */
export class Registry {
  /** Until when holders that Redis has forgotten may still be serving. */
  forgottenUntil = 0;
  private known: (Roster & { askedAt: number }) | undefined;

  /** @param key Followed by a holder's id or a writer's name, it is also their channel. */
  constructor(
    private readonly transport: Transport,
    readonly key: string,
  ) {}

  get hadHolders(): boolean {
    return this.known !== undefined && this.known.holders.size > 0;
  }

  /** How long ago the latest roster was asked for. */
  get rosterAge(): number {
    return now() - (this.known?.askedAt ?? -Infinity);
  }

  async roster(): Promise<Roster> {
    return this.learn(now(), await this.transport.run(readRoster, [this.key], []));
  }

  async announce(news: News): Promise<Roster> {
    return this.learn(now(), await this.transport.run(announceChange, [this.key], [JSON.stringify(news)]));
  }

  join(holder: string): Promise<[last: number, warmUp: number]> {
    return this.transport.run(joinRegistry, [this.key], [holder]);
  }

  renew(holder: string): Promise<number> {
    return this.transport.run(renewHolder, [this.key], [holder]);
  }

  confirm(holder: string, number: number, writer: string): Promise<unknown> {
    return this.transport.run(confirmChange, [this.key], [holder, number, writer]);
  }

  leave(holder: string): Promise<unknown> {
    return this.transport.run(leaveRegistry, [this.key], [holder]);
  }

  private learn(askedAt: number, [epoch, age, last, replies]: RosterReply): Roster {
    const time = now();
    const holders = new Map(
      replies.map(([id, remaining, confirmed]) => [id, { endsAt: time + remaining, confirmed }]),
    );
    // A restart ends the subscriptions too, and a holder that is frozen or cut off does not notice.
    if (this.known !== undefined && this.known.epoch !== epoch && this.rosterAge < AFTERLIFE) {
      const lostBy = epoch === 0 ? time : time - age;
      for (const id of this.known.holders.keys())
        if (!holders.has(id)) this.forgottenUntil = Math.max(this.forgottenUntil, lostBy + parseInt(id));
    }
    this.known = { epoch, last, holders, askedAt };
    return this.known;
  }
}
