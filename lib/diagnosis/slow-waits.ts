import { now } from '../core/clock.js';
import { quote } from '../core/errors.js';
import type { ActiveLease } from '../core/holds/lease.js';
import type { WaitingClient } from '../core/holds/lease-waiter.js';
import type { Lockable } from '../core/holds/lockable.js';
import { BARE_SIBLING, SIBLING } from '../core/holds/held-name.js';
import type { Log } from '../core/log.js';
import type { Waiter } from '../core/waiting/waiter.js';
import { describeHolder } from './holders.js';

const SLOW_WAIT = 5000;
const SLOW_WAIT_IN_TRANSACTION = 2000;
const MAX_CHECKS_A_SECOND = 10;
const TRANSACTION_HINT =
  ' The waiter is inside a transaction, and keeps its connection from the pool meanwhile.';
const BARE_HINT =
  ' This process has a hold on it that opens no scope, so calls under that hold do not re-enter. If they should, make them inside hold.run().';

function holds({ keeper }: WaitingClient, key: string, matches: (lease: ActiveLease) => boolean): boolean {
  return [...keeper.leases].some((lease) => lease.lockable.key === key && matches(lease));
}

/** Warns once about each name that somebody has waited long for. */
export class SlowWaits {
  private secondEndsAt = 0;
  private checksThisSecond = 0;

  constructor(private readonly log: Log) {}

  check(waiter: Waiter, lockable: Lockable, client: WaitingClient): void {
    if (waiter.call.expectsLongWait) return;
    this.checkPool(lockable, client);
    this.checkWait(waiter, lockable, client);
  }

  /** Warns of an exhausted pool: the holder may need a database connection that waiters in transactions are keeping. */
  private checkPool({ name, key }: Lockable, client: WaitingClient): void {
    const waiters = client.transactionWaiters.of(key);
    const [oldest] = waiters ?? [];
    if (oldest === undefined || now() - oldest.call.startedAt < SLOW_WAIT_IN_TRANSACTION) return;
    if (!this.mayCheck('pool') || !holds(client, key, ({ takenInTransaction }) => !takenInTransaction))
      return;
    this.log.warn(
      'pool',
      `${waiters!.size} calls inside transactions wait for ${quote(name)}, each keeping a database connection. ` +
        'Its holder in this process took it outside a transaction, and may be waiting for a connection from the same pool. ' +
        'Take the lock before the transaction everywhere, or inside it everywhere, or enlarge the connection pool.',
      30_000,
    );
  }

  private checkWait({ call, busy }: Waiter, { name, key, mode }: Lockable, client: WaitingClient): void {
    if (now() - call.startedAt < SLOW_WAIT) return;
    const holder = busy?.holder;
    const topic = `slow ${name}`;
    if ((holder === undefined && mode !== 'pooled') || !this.mayCheck(topic)) return;

    const isBare =
      holder === BARE_SIBLING || (holder !== SIBLING && holds(client, key, ({ scopes }) => scopes === 0));
    const waited = `Waited over 5 s for ${quote(name)}`;
    // A long wait for a busy semaphore is its normal work.
    if (mode !== 'pooled')
      this.log.warnOnce(
        topic,
        `${waited}, which is held by ${describeHolder(holder)}.${isBare ? BARE_HINT : ''}${call.inTransaction ? TRANSACTION_HINT : ''}`,
      );
    else if (isBare) this.log.warnOnce(topic, `${waited}.${BARE_HINT}`);
  }

  /** Each check looks at every lease, and thousands of names may be slow at once. */
  private mayCheck(topic: string): boolean {
    if (this.log.isQuietAbout(topic)) return false;
    if (now() >= this.secondEndsAt) [this.secondEndsAt, this.checksThisSecond] = [now() + 1000, 0];
    return ++this.checksThisSecond <= MAX_CHECKS_A_SECOND;
  }
}
