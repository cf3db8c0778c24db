import type { Cluster, Redis } from 'ioredis';
import { settleWithin } from './core/clock.js';
import { Holds } from './core/holds/holds.js';
import { runInScope } from './core/holds/scope.js';
import { Identity } from './core/identity.js';
import { Keys } from './core/keys.js';
import { Log } from './core/log.js';
import { reasonOf } from './core/redis/failures.js';
import { Connections } from './core/redis/connections.js';
import { Subscriber } from './core/redis/subscriber.js';
import { Transport } from './core/redis/transport.js';
import type { Messages } from './core/waiting/wait-queue.js';
import { WaitQueues } from './core/waiting/wait-queues.js';
import { CrashWatch } from './crashes/crash-watch.js';
import { Deadlocks } from './diagnosis/deadlocks.js';
import { SlowWaits } from './diagnosis/slow-waits.js';
import { type RedissonOptions, type Settings, toSettings } from './options.js';
import { checkConnection, checkReplicaSync } from './servers/checks.js';
import { type Endpoint, toEndpoint } from './servers/endpoint.js';
import { RecentReleases } from './servers/releases.js';
import { ReplicaSync } from './servers/replica-sync.js';
import { ServerWatch } from './servers/server-watch.js';
import { topologyOf } from './servers/topologies.js';

/** How long the last releases may hold up a shutdown. Their leases end anyway. */
const FINAL_RELEASE_TIME = 2000;

/** Puts one client's parts together, connects them and shuts them down. The parts know nothing of it. */
export class Runtime {
  readonly settings: Settings;
  readonly log: Log;
  readonly keys: Keys;
  readonly transport: Transport;
  readonly queues: WaitQueues;
  readonly holds: Holds;
  readonly crashWatch: CrashWatch | undefined;
  private readonly endpoint: Endpoint;
  private connecting: Promise<void> | undefined;
  private draining: Promise<void> | undefined;
  private closing: Promise<void> | undefined;

  /** @param messages Default: those of Redis. */
  constructor(options: RedissonOptions, messages?: Messages) {
    const settings = (this.settings = toSettings(options));
    const identity = new Identity();
    const log = (this.log = new Log(settings.logger));
    this.endpoint = toEndpoint(options);
    const connections = new Connections(topologyOf(this.endpoint, settings), settings.commandTimeout, () =>
      this.holds.checkSoon(),
    );
    this.keys = new Keys(this.endpoint.prefix, connections.topology.clustered);
    const watch = (connections.inspector = new ServerWatch(connections, settings));
    const replicaSync =
      settings.replicaSync === false ? undefined : new ReplicaSync(connections.topology, settings, watch);
    this.transport = new Transport(connections, this.keys, identity, settings.commandTimeout, replicaSync);
    const releases = new RecentReleases(this.transport);
    this.transport.onReleased = (batch, connection) => {
      if (watch.hasSeenReplica || connections.topology.failsOver || settings.replicaSync)
        releases.add(batch, connection);
    };
    this.queues = new WaitQueues(messages ?? new Subscriber(connections, log), identity, settings);
    this.holds = new Holds(
      settings.lockWatchdogTimeout,
      this.queues,
      this.transport,
      identity,
      log,
      new Deadlocks(this.transport, identity, log, settings),
      new SlowWaits(log),
    );
    if (settings.crashTimeout !== undefined)
      this.crashWatch = new CrashWatch(this.transport, this.keys, this.holds, settings.crashTimeout);
    if (this.endpoint.borrowed) return;
    this.endpoint.redis.on('error', (error) => {
      this.log.warn('connection', `The connection for ordinary commands failed: ${reasonOf(error)}`, 30_000);
    });
  }

  get redis(): Redis | Cluster {
    const { redis, borrowed, credentials } = this.endpoint;
    if (!borrowed && redis.status === 'wait') runInScope(undefined, () => credentials.connect(redis));
    return redis;
  }

  ping(): Promise<void> {
    return checkConnection(this.transport, this.keys.internal('probe'));
  }

  connect(): Promise<void> {
    return (this.connecting ??= this.ping()
      .then(() => checkReplicaSync(this.transport))
      .then(() => this.crashWatch?.start())
      .catch((error: unknown) => {
        this.connecting = undefined;
        throw error;
      }));
  }

  /** Refuses new work, lets holders finish, and then takes their holds away. */
  drain(group?: readonly Holds[]): Promise<void> {
    return (this.draining ??= this.holds.drain(this.settings.shutdownTimeout, group));
  }

  close(): Promise<void> {
    return (this.closing ??= this.drain().then(() => this.disconnect()));
  }

  private async disconnect(): Promise<void> {
    this.crashWatch?.close();
    await settleWithin(Math.min(FINAL_RELEASE_TIME, this.settings.commandTimeout), this.transport.idle());
    this.transport.close();
    this.transport.connections.close();
    if (!this.endpoint.borrowed) this.endpoint.redis.disconnect();
  }
}
