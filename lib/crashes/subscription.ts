import { ignore } from '../core/clock.js';
import { SendFailure } from '../core/redis/failures.js';
import type { Connection } from '../core/redis/connection.js';
import type { Connections } from '../core/redis/connections.js';

/**
 * The subscription by which Redis can tell that this process exists. It has a connection of its own and gets
 * no messages, so no buffer overflows and no time-out closes it while the event loop is blocked.
 */
export class Subscription {
  /** Why the last try was refused, if the user may not subscribe. */
  refusal: string | undefined;
  private connection: Connection | undefined;
  /** The connection that a heartbeat has found in Redis. */
  private confirmed: Connection | undefined;
  private opening: Promise<void> | undefined;
  private pinging: Connection | undefined;

  constructor(
    private readonly connections: Connections,
    private readonly channel: string,
  ) {}

  /** Undefined while it is known not to be subscribed. */
  get current(): Connection | undefined {
    return this.connection?.state === 'ready' ? this.connection : undefined;
  }

  /** Subscribes unless it has. Never rejects. */
  open(): Promise<void> {
    if (this.current) return Promise.resolve();
    return (this.opening ??= this.subscribe()
      .catch((error: unknown) => this.noteRefusal(error))
      .finally(() => (this.opening = undefined)));
  }

  /** Called when a heartbeat saw the subscription. The ping stops proxies from dropping the idle connection. */
  confirm(connection: Connection): void {
    this.confirmed = connection;
    if (this.pinging === connection) return;
    this.pinging = connection;
    connection.redis.ping().then(() => (this.pinging = undefined), ignore);
  }

  /** Called when a heartbeat did not see the subscription: the connection was cut, or leads to a former master. */
  discard(connection: Connection): void {
    if (this.connection === connection) this.connection = undefined;
    if (this.confirmed === connection) connection.reset('Redis no longer has its subscription');
  }

  private async subscribe(): Promise<void> {
    const { topology } = this.connections;
    const slot = topology.slotOf(this.channel);
    if (topology.masterOf(slot) === undefined) await topology.refresh();
    const address = topology.masterOf(slot);
    if (address === undefined) return;
    const connection = this.connections.get('presence', address);
    await connection.dialled;
    if (connection.state !== 'ready') return;
    // Not sharded even on a cluster: nothing is published, and each node counts its own subscribers.
    await connection.answered(connection.redis.subscribe(this.channel));
    this.connection = connection;
    this.refusal = undefined;
  }

  /** Only an ACL refusal is recorded. Other failures are transient, such as Redis 8's when it is out of memory. */
  private noteRefusal(error: unknown): void {
    const { kind, message } = SendFailure.of(error);
    if (kind === 'refused' && !message.startsWith('OOM')) this.refusal = message;
  }
}
