import { ignore, now } from '../core/clock.js';
import { isRefusal, SendFailure } from '../core/redis/failures.js';
import type { Connection } from '../core/redis/connection.js';
import type { Inspector, Lane, Connections } from '../core/redis/connections.js';
import type { Settings } from '../options.js';
import { countReplicas, describeServer, type ServerInfo } from './info.js';

/** How often a connection in use rereads INFO, if its server could fail over or may evict keys. */
const SHORT_INTERVAL = 1000;
const LONG_INTERVAL = 10_000;
/** How long after a replica has left the address may still be moved to it. */
export const FAILOVER_TIME = 120_000;
/** How long a replica has to show itself through WAIT, for a user who may not run INFO. */
const WAIT_PROBE_TIMEOUT = 50;

const MOVED_AWAY = 'its address now leads to another server';
/** Begins like the server's own refusal, so that it is read the same way once it is a connection's reason. */
const IS_REPLICA = new SendFailure('demoted', 'READONLY the server is a replica');

interface Reading extends ServerInfo {
  /** When the connection was first inspected, which is when its address was resolved. */
  readonly connectedAt: number;
}

/**
 * Reads INFO when a connection connects, and now and then while it is in use, so that every connection follows
 * its server's role and settings. A write finds out by itself that its server has become a replica. A read
 * or a subscription would go on there for ever.
 */
export class ServerWatch implements Inspector {
  /** The highest replica count seen. It never falls, since a replica that has left may have become the master. */
  mostReplicas = 0;
  private readonly readings = new WeakMap<Connection, Reading>();
  private replicaLeftAt = -Infinity;

  constructor(
    private readonly connections: Connections,
    private readonly settings: Settings,
  ) {}

  get hasSeenReplica(): boolean {
    return this.mostReplicas > 0;
  }

  noteReplicas(count: number): void {
    this.mostReplicas = Math.max(this.mostReplicas, count);
  }

  async inspect(connection: Connection, address: string, lane?: Lane): Promise<void> {
    const before = this.readings.get(connection);
    const connectedAt = before?.connectedAt ?? now();
    connection.inspectAt = now() + SHORT_INTERVAL;
    const reading = { ...(await describeServer(connection.redis)), connectedAt };
    this.readings.set(connection, reading);
    // Reading locks at a replica is allowed, so that the command-line tool can say what is wrong.
    if (reading.isReplica && (before !== undefined || lane !== 'commands')) throw IS_REPLICA;

    connection.eviction = this.settings.allowEviction ? undefined : refusalFor(reading.evictionPolicy);
    if (reading.replicas !== undefined) this.noteReplicas(reading.replicas);
    else if (before === undefined) await this.probeWithWait(connection);
    if (!connection.eviction && !this.hasSeenReplica) connection.inspectAt = now() + LONG_INTERVAL;

    if (before === undefined) return this.closeOutdated(connection, address);
    if (reading.replicas! < before.replicas!) this.replicaLeftAt = now();
    if (now() < this.replicaLeftAt + FAILOVER_TIME) void this.checkAddress(address);
  }

  /**
   * A master goes on taking writes after its replica has been promoted over it. Behind a single address, only
   * a new connection shows that. If it reaches another server, its inspection closes the older connections.
   */
  async checkAddress(address: string): Promise<void> {
    if (!this.connections.topology.failsOver) await this.connections.probe(address);
  }

  /** Looks for a replica where INFO does not tell. It blocks the connection for a moment if there is none. */
  private async probeWithWait(connection: Connection): Promise<void> {
    if (this.hasSeenReplica || this.connections.topology.failsOver || this.settings.replicaSync !== undefined)
      return;
    const answered = await connection.redis.wait(1, WAIT_PROBE_TIMEOUT).catch((error: unknown) => {
      if (isRefusal(error)) return 0;
      throw error;
    });
    this.noteReplicas(answered);
  }

  /** Counts the replicas when a script could not. It uses the `grants` connection, which is idle until one is seen. */
  async lookForReplica(address: string): Promise<void> {
    const connection = this.connections.get('grants', address);
    if (connection.state !== 'ready') return;
    const look = async (): Promise<void> => {
      const replicas = await countReplicas(connection.redis);
      if (replicas === undefined) await this.probeWithWait(connection);
      else this.noteReplicas(replicas);
    };
    await connection.answered(look()).catch(ignore);
  }

  /** Of two connections that reach different masters through one address, the older has been left behind. */
  private closeOutdated(connection: Connection, address: string): void {
    const mine = this.readings.get(connection)!;
    // A proxy may answer from another server each time. Its connections must not close each other for ever.
    if (mine.runId === undefined || mine.isReplica || connection.reason === MOVED_AWAY) return;
    for (const other of this.connections.openTo(address)) {
      const theirs = this.readings.get(other);
      if (theirs?.runId === undefined || theirs.runId === mine.runId) continue;
      (theirs.connectedAt < mine.connectedAt ? other : connection).close(MOVED_AWAY);
    }
  }
}

function refusalFor(policy: string | undefined): SendFailure | undefined {
  if (policy === undefined) return undefined;
  return new SendFailure('evicting', `it evicts keys when it is full (maxmemory-policy ${policy})`);
}
