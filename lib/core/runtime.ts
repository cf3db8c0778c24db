import type { Cluster, Redis } from 'ioredis';
import { ignore, settleWithin } from './clock.js';
import type { Terms } from './holds/lease.js';
import { LeaseKeeper } from './holds/lease-keeper.js';
import { claimsIn, runInScope } from './holds/scope.js';
import { Identity } from './identity.js';
import { Keys } from './keys.js';
import { Log } from './log.js';
import { type RedissonOptions, type Settings, toSettings } from './options.js';
import { type Endpoint, toEndpoint } from './redis/endpoint.js';
import { reasonOf } from './redis/failures.js';
import { Links } from './redis/links.js';
import { checkConnection, warnIfLocksCanBeEvicted } from './redis/servers.js';
import { Subscriber } from './redis/subscriber.js';
import { topologyOf } from './redis/topology.js';
import { Transport } from './redis/transport.js';
import { Deadlocks } from './waiting/deadlocks.js';
import { Lines } from './waiting/lines.js';
import { SlowWaits } from './waiting/slow-waits.js';

/** How long the last releases may hold up a shutdown. Their leases end anyway. */
const FINAL_RELEASE_TIME = 2000;

/** The machinery that one client's primitives share. */
export class Runtime {
  readonly settings: Settings;
  readonly watchdog: Terms;
  readonly identity = new Identity();
  readonly leases = new LeaseKeeper();
  readonly log: Log;
  readonly keys: Keys;
  readonly transport: Transport;
  readonly lines: Lines;
  /** Called when shutdown begins, for holders that would never finish by themselves. */
  readonly onShutdown = new Set<() => void>();
  private readonly endpoint: Endpoint;
  private connecting: Promise<void> | undefined;
  private draining: Promise<void> | undefined;
  private closing: Promise<void> | undefined;

  constructor(options: RedissonOptions) {
    const settings = (this.settings = toSettings(options));
    this.endpoint = toEndpoint(options);
    this.watchdog = { duration: settings.lockWatchdogTimeout, renewed: true };
    this.log = new Log(settings.logger);
    // A lost connection may mean a restart or a failover, which holders should hear of soon.
    const checkLeases = (): void => this.leases.all().forEach((lease) => this.leases.retrySoon(lease));
    const links = new Links(topologyOf(this.endpoint.redis), settings.commandTimeout, checkLeases);
    this.keys = new Keys(this.endpoint.prefix, links.topology.clustered);
    this.transport = new Transport(links, this.keys, this.identity, settings);
    this.lines = new Lines(
      new Subscriber(links, this.log),
      new Deadlocks(this.transport, this.keys, this.identity, this.log, settings.onDeadlock === 'reject'),
      new SlowWaits(this.log, this.leases),
      settings.maxWaiters,
    );
    if (this.endpoint.borrowed) return;
    this.endpoint.redis.on('error', (error) => {
      this.log.warn('connection', `The connection for ordinary commands failed: ${reasonOf(error)}`, 30_000);
    });
  }

  /** The default for calls that wait. */
  get waitTime(): number {
    return this.settings.waitTime ?? Infinity;
  }

  get isShuttingDown(): boolean {
    return this.draining !== undefined;
  }

  get redis(): Redis | Cluster {
    const { redis, borrowed } = this.endpoint;
    if (!borrowed && redis.status === 'wait') runInScope(undefined, () => void redis.connect().catch(ignore));
    return redis;
  }

  ping(): Promise<void> {
    return checkConnection(this.transport, this.keys.internal('probe'));
  }

  connect(): Promise<void> {
    return (this.connecting ??= this.ping().then(
      () => warnIfLocksCanBeEvicted(this.transport, this.log),
      (error: unknown) => {
        this.connecting = undefined;
        throw error;
      },
    ));
  }

  /** Refuses new work, lets holders finish, and then takes their holds away. */
  drain(): Promise<void> {
    return (this.draining ??= this.drainHolders());
  }

  close(): Promise<void> {
    return (this.closing ??= this.drain().then(() => this.disconnect()));
  }

  private async drainHolders(): Promise<void> {
    for (const stop of this.onShutdown) stop();
    this.lines.restrictTo((call) => claimsIn(call.scope).some((claim) => claim.resource.runtime === this));
    await settleWithin(this.settings.shutdownTimeout, this.leases.emptied());
    this.lines.restrictTo(() => false);
    for (const lease of this.leases.all()) {
      lease.lose('the client shut down before it was released');
      void lease.giveUp(false);
    }
  }

  private async disconnect(): Promise<void> {
    await settleWithin(Math.min(FINAL_RELEASE_TIME, this.settings.commandTimeout), this.transport.idle());
    this.transport.close();
    this.transport.links.close();
    if (!this.endpoint.borrowed) this.endpoint.redis.disconnect();
  }
}
