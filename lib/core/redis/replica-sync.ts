import { setTimeout as sleep } from 'node:timers/promises';
import { ignore, now } from '../clock.js';
import type { ReplicaSyncSettings } from '../options.js';
import { isRefusal } from './failures.js';
import type { Link } from './link.js';

/** How long "this master has no replica" is believed. */
const RECOUNT_AFTER = 1000;
/**
 * A master also loses its last replica when that replica is promoted over it. Sentinel tells clients
 * within this time; until then a grant must not pass unconfirmed.
 */
const PROMOTION_GRACE = 3000;

/** Confirms what was written on one link. Writes that arrive during a WAIT share the next one. */
export class ReplicaSync {
  private running: Promise<unknown> = Promise.resolve();
  private queued: Promise<string | undefined> | undefined;
  private hasReplicas = false;
  private countedAt = -Infinity;

  constructor(
    private readonly link: Link,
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

  private async check(): Promise<string | undefined> {
    const { replicas } = this.settings;
    if (replicas !== undefined) return this.waitFor(replicas);

    if (!this.hasReplicas && now() - this.countedAt > RECOUNT_AFTER) await this.count();
    if (!this.hasReplicas) return undefined;
    const shortfall = await this.waitFor(1);
    if (shortfall === undefined || (await this.count())) return shortfall;
    await sleep(PROMOTION_GRACE, undefined, { ref: false });
    return (await this.count()) ? this.waitFor(1) : undefined;
  }

  private async waitFor(replicas: number): Promise<string | undefined> {
    const { timeout } = this.settings;
    const confirmed = await this.link.redis.wait(replicas, timeout);
    this.link.heardAt = now();
    if (confirmed >= replicas) return undefined;
    return `${confirmed} of ${replicas} replicas confirmed it within ${timeout} ms (replicaSync)`;
  }

  private async count(): Promise<boolean> {
    try {
      const info = await this.link.redis.info('replication');
      if (info.includes('role:slave')) throw new Error('READONLY the server is a replica');
      this.hasReplicas = info.includes('state=online');
    } catch (error) {
      if (!isRefusal(error)) throw error;
      // An ACL user without INFO cannot know, and expecting a replica is the safe guess.
      this.hasReplicas = true;
    }
    this.countedAt = now();
    return this.hasReplicas;
  }
}
