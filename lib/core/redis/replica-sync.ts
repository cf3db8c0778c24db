import { ignore, now } from '../clock.js';
import type { ReplicaSyncSettings } from '../options.js';
import { isRefusal } from './failures.js';
import type { Link } from './link.js';
import type { Topology } from './topology.js';

/** No replica joins and is promoted within this time. */
const STALE_AFTER = 1000;

/** Confirms what was written on one link. Writes that arrive during a WAIT share the next one. */
export class ReplicaSync {
  private running: Promise<unknown> = Promise.resolve();
  private queued: Promise<string | undefined> | undefined;
  /** How many replicas were online at the last count. */
  private online: number | undefined;
  private countedAt = -Infinity;
  /** The server's tally of replicas that have ever joined it. */
  private joins: string | undefined;
  private inquiry: Promise<boolean> | undefined;
  /** Kept, because the call that learned it may have ended without closing the link. */
  private isReplaced = false;

  constructor(
    private readonly link: Link,
    private readonly topology: Topology,
    private readonly settings: ReplicaSyncSettings,
  ) {}

  /** Resolves to the reason if the replicas do not have the link's writes so far. */
  confirm(): Promise<string | undefined> {
    if (this.queued === undefined) {
      this.queued = this.running.then(() => {
        this.queued = undefined;
        return this.check();
      });
      this.running = this.queued.catch(ignore);
    }
    return this.queued;
  }

  /**
   * Counts the replicas, and throws if the server is being replaced. A master goes on taking writes
   * after one of its replicas has been promoted over it; all it shows is one replica fewer.
   */
  async count(): Promise<number> {
    const { redis } = this.link;
    const isStale = now() - this.countedAt > STALE_AFTER;
    this.countedAt = now();
    let info: string;
    try {
      info = (await Promise.all([redis.info('replication'), isStale ? redis.info('stats') : ''])).join('');
    } catch (error) {
      if (!isRefusal(error)) throw error;
      // An ACL user without INFO cannot know, and expecting a replica is the safe guess.
      return (this.online = 1);
    }
    if (info.includes('role:slave')) throw new Error('READONLY the server is a replica');
    const online = info.split('state=online').length - 1;
    // Between two counts far apart, a replica may have both joined and been promoted.
    const joins = isStale ? info.match(/^sync_(full|partial_ok):\d+/gm)?.join() : this.joins;
    if (online < (this.online ?? Infinity) || joins !== this.joins) {
      this.inquiry ??= this.topology.isBeingReplaced(this.link).finally(() => (this.inquiry = undefined));
    }
    this.joins = joins;
    if (this.inquiry && (await this.inquiry)) this.isReplaced = true;
    if (this.isReplaced) throw new Error('READONLY Sentinel is replacing this master');
    return (this.online = online);
  }

  private async check(): Promise<string | undefined> {
    const { replicas } = this.settings;
    const counting = this.count();
    // Sent right behind the count whenever it is likely to be needed.
    const waiting = replicas !== undefined || this.online ? this.waitFor(replicas ?? 1) : undefined;
    waiting?.catch(ignore);
    if ((await counting) === 0 && replicas === undefined) return undefined;

    const shortfall = await (waiting ?? this.waitFor(1));
    if (shortfall === undefined) return undefined;
    return (await this.count()) === 0 && replicas === undefined ? undefined : shortfall;
  }

  private async waitFor(replicas: number): Promise<string | undefined> {
    const { timeout } = this.settings;
    const confirmed = await this.link.redis.wait(replicas, timeout);
    this.link.heardAt = now();
    if (confirmed >= replicas) return undefined;
    return `${confirmed} of ${replicas} replicas confirmed it within ${timeout} ms (replicaSync)`;
  }
}
