import { ignore, now } from '../core/clock.js';
import { isRefusal, Setback } from '../core/redis/failures.js';
import type { Link } from '../core/redis/link.js';
import type { Inspector, Lane, Links } from '../core/redis/links.js';
import type { Settings } from '../options.js';
import { describeServer, parseInfo, readInfo, type ServerInfo } from './info.js';

/** How often a link in use asks again, if its server could fail over or is being refused for its settings. */
const SHORT_INTERVAL = 1000;
const LONG_INTERVAL = 10_000;
/** How long after a replica has left the address may still be moved to it. */
export const HANDOVER_TIME = 120_000;
/** How long a replica has to show itself through WAIT, for a user who may not run INFO. */
const ROLL_CALL_TIME = 50;

const MOVED_AWAY = 'its address now leads to another server';
/** Begins like the server's own refusal, so that it is read the same way once it is a link's reason. */
const IS_REPLICA = new Setback('demoted', 'READONLY the server is a replica');

interface Reading extends ServerInfo {
  /** When the link was first inspected, which is when its address was resolved. */
  readonly connectedAt: number;
}

/**
 * Reads INFO when a link connects, and now and then while it is in use, so that every connection follows
 * its server's role and settings. A write finds out by itself that its server has become a replica. A read
 * or a subscription would go on there for ever.
 */
export class ServerWatch implements Inspector {
  /** It never falls, since a replica that has left may have become the master. */
  mostReplicas = 0;
  private readonly readings = new WeakMap<Link, Reading>();
  private replicaLeftAt = -Infinity;

  constructor(
    private readonly links: Links,
    private readonly settings: Settings,
  ) {}

  get hasSeenReplica(): boolean {
    return this.mostReplicas > 0;
  }

  noteReplicas(count: number): void {
    this.mostReplicas = Math.max(this.mostReplicas, count);
  }

  async inspect(link: Link, address: string, lane?: Lane): Promise<void> {
    const before = this.readings.get(link);
    const connectedAt = before?.connectedAt ?? now();
    link.inspectAt = now() + SHORT_INTERVAL;
    const reading = { ...(await describeServer(link.redis)), connectedAt };
    this.readings.set(link, reading);
    // Reading locks at a replica is allowed, so that the command-line tool can say what is wrong.
    if (reading.isReplica && (before !== undefined || lane !== 'commands')) throw IS_REPLICA;

    link.eviction = this.settings.allowEviction ? undefined : refusalFor(reading.evictionPolicy);
    if (reading.replicas !== undefined) this.noteReplicas(reading.replicas);
    else if (before === undefined) await this.callRoll(link);
    if (!link.eviction && !this.hasSeenReplica) link.inspectAt = now() + LONG_INTERVAL;

    if (before === undefined) return this.closeOutdated(link, address);
    if (reading.replicas! < before.replicas!) this.replicaLeftAt = now();
    if (now() < this.replicaLeftAt + HANDOVER_TIME) void this.checkAddress(address);
  }

  /**
   * A master goes on taking writes after its replica has been promoted over it. Behind a single address, only
   * a new connection shows that. If it reaches another server, its inspection closes the older links.
   */
  async checkAddress(address: string): Promise<void> {
    if (!this.links.topology.failsOver) await this.links.probe(address);
  }

  /** Looks for a replica where INFO does not tell. It blocks the link for a moment if there is none. */
  async callRoll(link: Link): Promise<void> {
    if (this.hasSeenReplica || this.links.topology.failsOver || this.settings.replicaSync !== undefined)
      return;
    const answered = await link.redis.wait(1, ROLL_CALL_TIME).catch((error: unknown) => {
      if (isRefusal(error)) return 0;
      throw error;
    });
    this.noteReplicas(answered);
  }

  /** For when a script could not count the replicas. The lane for confirmed grants is idle until one is seen. */
  async lookForReplica(address: string): Promise<void> {
    const link = this.links.get('grants', address);
    if (link.state !== 'ready') return;
    const look = async (): Promise<void> => {
      const { replicas } = parseInfo((await readInfo(link.redis, 'replication')) ?? '');
      if (replicas === undefined) await this.callRoll(link);
      else this.noteReplicas(replicas);
    };
    await link.answered(look()).catch(ignore);
  }

  /** Of two links that reach different masters through one address, the older has been left behind. */
  private closeOutdated(link: Link, address: string): void {
    const mine = this.readings.get(link)!;
    // A proxy may answer from another server each time. Its links must not close each other for ever.
    if (mine.runId === undefined || mine.isReplica || link.reason === MOVED_AWAY) return;
    for (const other of this.links.openTo(address)) {
      const theirs = this.readings.get(other);
      if (theirs?.runId === undefined || theirs.runId === mine.runId) continue;
      (theirs.connectedAt < mine.connectedAt ? other : link).close(MOVED_AWAY);
    }
  }
}

function refusalFor(policy: string | undefined): Setback | undefined {
  if (policy === undefined) return undefined;
  return new Setback(
    'refused',
    `it has maxmemory and the maxmemory-policy ${policy}`,
    'A server that can evict a held lock or a @Once record serves only caches and rate limits. Set its maxmemory-policy to noeviction, keep locks on another server, or accept that risk with allowEviction: true',
  );
}
