import { now } from '../core/clock.js';
import { quote } from '../core/errors.js';
import type { ActiveLease } from '../core/holds/lease.js';
import type { Resource } from '../core/holds/resource.js';
import { BARE_SIBLING, SIBLING } from '../core/holds/turns.js';
import type { Log } from '../core/log.js';
import type { Waiter } from '../core/waiting/waiter.js';
import { describeHolder } from './holders.js';

const SLOW_WAIT = 5000;
const MAX_CHECKS_A_SECOND = 10;
const BARE_HINT =
  ' This process has a hold on it that opens no scope, so calls under that hold do not re-enter. If they should, make them inside hold.run().';

/** Warns once about each name that somebody has waited long for. */
export class SlowWaits {
  private secondEndsAt = 0;
  private checksThisSecond = 0;

  constructor(
    private readonly log: Log,
    private readonly leases: ReadonlySet<ActiveLease>,
  ) {}

  check({ call, busy }: Waiter, { name, key, mode }: Resource): void {
    if (busy === undefined || call.patient || now() - call.startedAt < SLOW_WAIT) return;
    const topic = `slow ${name}`;
    const { holder } = busy;
    if ((holder === undefined && mode !== 'pooled') || !this.mayCheck(topic)) return;

    const isBare =
      holder === BARE_SIBLING || (holder !== SIBLING && this.has(key, ({ scopes }) => scopes === 0));
    const waited = `Waited over 5 s for ${quote(name)}`;
    // A long wait for a busy semaphore is its normal work.
    if (mode !== 'pooled')
      this.log.warnOnce(
        topic,
        `${waited}, which is held by ${describeHolder(holder)}.${isBare ? BARE_HINT : ''}`,
      );
    else if (isBare) this.log.warnOnce(topic, `${waited}.${BARE_HINT}`);
  }

  private has(key: string, matches: (lease: ActiveLease) => boolean): boolean {
    return [...this.leases].some((lease) => lease.resource.key === key && matches(lease));
  }

  /** Each check looks at every lease, and thousands of names may be slow at once. */
  private mayCheck(topic: string): boolean {
    if (this.log.isQuietAbout(topic)) return false;
    if (now() >= this.secondEndsAt) [this.secondEndsAt, this.checksThisSecond] = [now() + 1000, 0];
    return ++this.checksThisSecond <= MAX_CHECKS_A_SECOND;
  }
}
