import { now, settleWithin } from '../core/clock.js';
import type { Holds } from '../core/holds/holds.js';
import type { ActiveLease } from '../core/holds/lease.js';

const CHECK_INTERVAL = 50;

/**
 * One client, while the rest of the app shuts down. No call is refused, since a queue worker would fail job
 * after job. But Nest waits for requests and jobs without limit, so each wait and each hold gets `timeout`.
 */
export class WindDown {
  /**
   * Resolves when the present holders have finished, while databases and transports are still open. It takes at
   * most half of their time, since some holders end only at a later step, such as the closing of a worker.
   */
  readonly headStart: Promise<void>;
  private readonly startedAt = now();
  private readonly firstSeen = new WeakMap<ActiveLease, number>();
  private readonly timer = setInterval(() => this.check(), CHECK_INTERVAL).unref();
  private present: ActiveLease[];
  private onFinished: (() => void) | undefined;

  constructor(
    private readonly holds: Holds,
    private readonly timeout: number,
  ) {
    // Nest stops its schedules now, so a leader would only keep others from running theirs.
    for (const stepDown of holds.onShutdown) stepDown();
    this.present = [...holds.keeper.leases];
    for (const lease of this.present) this.firstSeen.set(lease, this.startedAt);
    this.headStart =
      this.present.length === 0 || timeout === 0
        ? Promise.resolve()
        : settleWithin(timeout / 2, new Promise<void>((resolve) => (this.onFinished = resolve)));
  }

  stop(): void {
    clearInterval(this.timer);
  }

  private check(): void {
    const { holds, firstSeen } = this;
    const time = now();
    const cutOff = time - this.timeout;
    // Waiters go first, or they would be granted what is taken away.
    if (this.startedAt <= cutOff) holds.lines.shutOut((call) => call.startedAt <= cutOff && !call.patient);
    for (const lease of holds.keeper.leases) {
      if (!firstSeen.has(lease)) firstSeen.set(lease, time);
      else if (firstSeen.get(lease)! <= cutOff) holds.takeAway(lease);
    }
    this.present = this.present.filter((lease) => holds.keeper.leases.get(lease));
    if (this.present.length === 0) this.onFinished?.();
  }
}
