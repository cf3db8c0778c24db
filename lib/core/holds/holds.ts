import { settleWithin } from '../clock.js';
import type { Identity } from '../identity.js';
import type { Log } from '../log.js';
import type { Lines } from '../waiting/lines.js';
import type { ActiveLease, LeaseClient } from './lease.js';
import { LeaseKeeper } from './lease-keeper.js';
import type { WaitingClient } from './lease-waiter.js';
import { claimsIn, type ScopedCall } from './scope.js';
import { UnitWaiters } from './unit-waiters.js';

/** A call that waits while it holds something. */
export interface Suspect {
  /** The id of what it waits for, and the name to show for it. */
  readonly wants: string;
  readonly name: string;
  holds(): string[];
  fail(error: Error): void;
}

/** All the holds of one client. */
export class Holds implements WaitingClient {
  /** Called when shutdown begins, for holders that would never finish by themselves. */
  readonly onShutdown = new Set<() => void>();
  readonly keeper = new LeaseKeeper<ActiveLease>();
  readonly unitWaiters = new UnitWaiters();
  isShuttingDown = false;

  /** @param watchdog The lease of a hold without `leaseTime`. */
  constructor(
    readonly watchdog: number,
    readonly lines: Lines,
    readonly transport: LeaseClient['transport'],
    readonly identity: Identity,
    readonly log: Log,
    readonly deadlocks: { watch(suspect: Suspect): () => void },
    readonly slowWaits: WaitingClient['slowWaits'],
  ) {}

  leasesOn(key: string): ActiveLease[] {
    return [...this.keeper.leases].filter(({ resource }) => resource.key === key);
  }

  /** A lost connection may mean a restart or a failover, which holders should hear of soon. */
  checkSoon(): void {
    for (const lease of this.keeper.leases) this.keeper.retrySoon(lease);
  }

  /**
   * Refuses new work, gives holders `timeout` to finish, and then takes their holds away.
   *
   * @param group The clients that shut down together. A holder on one may still use the others.
   */
  async drain(timeout: number, group: readonly Holds[] = [this]): Promise<void> {
    this.isShuttingDown = true;
    for (const stop of this.onShutdown) stop();
    this.lines.restrictTo((call) =>
      group.some((holds) => claimsIn((call as ScopedCall).scope, holds).length > 0),
    );
    await settleWithin(timeout, emptied(group));
    this.lines.restrictTo(() => false);
    for (const lease of this.keeper.leases) this.takeAway(lease);
  }

  /**
   * Ends a hold at shutdown. One with a `leaseTime` and no code running under it stays in Redis, since its
   * owner may have left it to expire so that a job does not run again. The owner can still release it.
   */
  takeAway(lease: ActiveLease): void {
    lease.lose('the client shut down before it was released');
    const isLeftToExpire = lease.endsAt < Infinity && lease.scopes === 0;
    if (!isLeftToExpire) void lease.giveUp(false);
  }
}

async function emptied(group: readonly Holds[]): Promise<void> {
  while (group.some(({ keeper }) => keeper.leases.size > 0))
    await Promise.all(group.map(({ keeper }) => keeper.emptied()));
}
