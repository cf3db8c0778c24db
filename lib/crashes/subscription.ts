import { ignore } from '../core/clock.js';
import { Setback } from '../core/redis/failures.js';
import type { Link } from '../core/redis/link.js';
import type { Links } from '../core/redis/links.js';

/**
 * The subscription by which Redis can tell that this process exists. It has a connection of its own and gets
 * no messages, so no buffer overflows and no time-out closes it while the event loop is blocked.
 */
export class Subscription {
  /** Why the last try was refused, if the user may not subscribe. */
  refusal: string | undefined;
  private link: Link | undefined;
  /** The link that a heartbeat has found in Redis. */
  private proven: Link | undefined;
  private opening: Promise<void> | undefined;
  private pinging: Link | undefined;

  constructor(
    private readonly links: Links,
    private readonly channel: string,
  ) {}

  /** Undefined while it is known not to be subscribed. */
  get current(): Link | undefined {
    return this.link?.state === 'ready' ? this.link : undefined;
  }

  /** Subscribes unless it has. Never rejects. */
  open(): Promise<void> {
    if (this.current) return Promise.resolve();
    return (this.opening ??= this.subscribe()
      .catch((error: unknown) => this.noteRefusal(error))
      .finally(() => (this.opening = undefined)));
  }

  /** A heartbeat found it. The ping keeps whatever lies between from dropping an idle connection. */
  confirm(link: Link): void {
    this.proven = link;
    if (this.pinging === link) return;
    this.pinging = link;
    link.redis.ping().then(() => (this.pinging = undefined), ignore);
  }

  /** A heartbeat did not find it: the connection was cut, or leads to a former master. */
  doubt(link: Link): void {
    if (this.link === link) this.link = undefined;
    if (this.proven === link) link.reset('Redis no longer has its subscription');
  }

  private async subscribe(): Promise<void> {
    const { topology } = this.links;
    const slot = topology.slotOf(this.channel);
    if (topology.masterOf(slot) === undefined) await topology.refresh();
    const address = topology.masterOf(slot);
    if (address === undefined) return;
    const link = this.links.get('presence', address);
    await link.dialled;
    if (link.state !== 'ready') return;
    // Not sharded even on a cluster: nothing is published, and each node counts its own subscribers.
    await link.answered(link.redis.subscribe(this.channel));
    this.link = link;
    this.refusal = undefined;
  }

  /** Any other failure passes, such as the one that Redis 8 gives while it is out of memory. */
  private noteRefusal(error: unknown): void {
    const { kind, message } = Setback.of(error);
    if (kind === 'refused' && !message.startsWith('OOM')) this.refusal = message;
  }
}
