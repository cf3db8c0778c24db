import { ignore, now } from '../../core/clock.js';
import type { Messages } from '../../core/waiting/wait-queue.js';
import type { Registry, Roster } from './registry.js';

/** How soon a waiting writer sees a lease end, a member leave, or a confirmation whose message was lost. */
const POLL_INTERVAL = 20;
/** The subscription stays for this long after the last announcement. */
const LINGER = 60_000;

/** Waits for the members of one cache to deal with one client's announcements. */
export class Confirmations {
  /** Each unconfirmed announcement, with the function that ends the wait for it. */
  private readonly waits = new Map<Roster, () => void>();
  /** The number that each member last confirmed. Its message may come before the reply to the announcement. */
  private readonly confirmedByMessage = new Map<string, number>();
  private polled: Roster | undefined;
  private isPolling = false;
  private poller: NodeJS.Timeout | undefined;
  private linger: NodeJS.Timeout | undefined;

  constructor(
    private readonly registry: Registry,
    private readonly messages: Messages,
    private readonly channel: string,
  ) {}

  /** Call it before each announcement. */
  listen(): void {
    this.messages.listen(this.channel, this.onMessage);
    this.linger ??= setTimeout(() => this.messages.unlisten(this.channel, this.onMessage), LINGER).unref();
    this.linger.refresh();
  }

  /** Never rejects: with no word from Redis, the leases run out. */
  of(announced: Roster): Promise<void> {
    for (const id of this.confirmedByMessage.keys())
      if (!announced.members.has(id)) this.confirmedByMessage.delete(id);
    return new Promise((resolve) => {
      if (this.isConfirmedOrExpired(announced)) return resolve();
      this.waits.set(announced, resolve);
      this.poller ??= setInterval(() => this.poll(), POLL_INTERVAL);
    });
  }

  private readonly onMessage = (message: string | undefined): void => {
    const [, number, member] = /^(\d+) (.+)$/.exec(message ?? '') ?? [];
    if (member === undefined) return this.poll();
    this.confirmedByMessage.set(member, Number(number));
    this.settle();
  };

  private poll(): void {
    this.settle();
    if (this.isPolling || this.waits.size === 0) return;
    this.isPolling = true;
    void this.registry
      .roster()
      .then((roster) => (this.polled = roster), ignore)
      .then(() => {
        this.isPolling = false;
        this.settle();
      });
  }

  private settle(): void {
    for (const [announced, resolve] of this.waits)
      if (this.isConfirmedOrExpired(announced) && this.waits.delete(announced)) resolve();
    if (this.waits.size > 0) return;
    clearInterval(this.poller);
    this.poller = undefined;
  }

  private isConfirmedOrExpired({ epoch, last, members }: Roster): boolean {
    const { polled } = this;
    const later = polled?.epoch === epoch && polled.last >= last ? polled.members : undefined;
    const time = now();
    for (const [id, { endsAt }] of members) {
      const hasLeft = later?.has(id) === false;
      const confirmed = Math.max(this.confirmedByMessage.get(id) ?? 0, later?.get(id)?.confirmed ?? 0);
      if (!hasLeft && confirmed < last && time < endsAt) return false;
    }
    return true;
  }
}
