import { now, settleWithin } from '../clock.js';
import type { Identity } from '../identity.js';
import type { Log } from '../log.js';
import type { WaitQueues } from '../waiting/wait-queues.js';
import type { ActiveLease, LeaseClient } from './lease.js';
import { LeaseKeeper } from './lease-keeper.js';
import type { WaitingClient } from './lease-waiter.js';
import { heldNamesIn, type ScopedCall } from './scope.js';
import { TransactionWaiters } from './transactions.js';

const SHUTDOWN_CHECK_INTERVAL = 50;

/** A call that waits while it holds something, and so could be part of a deadlock. */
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
  readonly transactionWaiters = new TransactionWaiters();
  isShuttingDown = false;
  private isDrained = false;

  /** @param watchdog The lease of a hold without `leaseTime`. */
  constructor(
    readonly watchdog: number,
    readonly queues: WaitQueues,
    readonly transport: LeaseClient['transport'],
    readonly identity: Identity,
    readonly log: Log,
    readonly deadlocks: { watch(suspect: Suspect): () => void },
    readonly slowWaits: WaitingClient['slowWaits'],
  ) {}

  leasesOn(key: string): ActiveLease[] {
    return [...this.keeper.leases].filter(({ lockable }) => lockable.key === key);
  }

  /** A lost connection may mean a restart or a failover, which holders should hear of soon. */
  checkSoon(): void {
    for (const lease of this.keeper.leases) this.keeper.retrySoon(lease);
  }

  /**
   * The step before `drain`, while the rest of the app shuts down. It refuses no call, since a queue worker would
   * fail job after job. But Nest waits for requests and jobs without limit, so each wait and each hold gets `timeout`.
   *
   * Resolves when the present holders have finished, or after half of `timeout`, since some end only at a later
   * step, such as the closing of a worker.
   */
  async windDown(timeout: number): Promise<void> {
    const { keeper, queues } = this;
    // Nest stops its schedules now, so a leader would only keep others from running theirs.
    for (const stop of this.onShutdown) stop();
    const startedAt = now();
    const present = [...keeper.leases];
    const firstSeen = new WeakMap(present.map((lease) => [lease, startedAt]));
    const finished = new Promise<void>((resolve) => {
      const timer = setInterval(() => {
        const cutOff = now() - timeout;
        // Waiters go first, or they would be granted what is taken away.
        if (startedAt <= cutOff) queues.shutOut((call) => call.startedAt <= cutOff && !call.expectsLongWait);
        for (const lease of keeper.leases) {
          if (!firstSeen.has(lease)) firstSeen.set(lease, now());
          else if (firstSeen.get(lease)! <= cutOff) this.takeAway(lease);
        }
        if (!present.some((lease) => keeper.leases.get(lease))) resolve();
        if (this.isDrained) clearInterval(timer);
      }, SHUTDOWN_CHECK_INTERVAL).unref();
    });
    if (present.length > 0 && timeout > 0) await settleWithin(timeout / 2, finished);
  }

  /**
   * Refuses new work, gives holders `timeout` to finish, and then takes their holds away.
   *
   * @param group The clients that shut down together. A holder on one may still use the others.
   */
  async drain(timeout: number, group: readonly Holds[] = [this]): Promise<void> {
    this.isShuttingDown = true;
    for (const stop of this.onShutdown) stop();
    this.queues.restrictTo((call) =>
      group.some((holds) => heldNamesIn((call as ScopedCall).scope, holds).length > 0),
    );
    await settleWithin(timeout, emptied(group));
    this.isDrained = true;
    this.queues.restrictTo(() => false);
    for (const lease of this.keeper.leases) this.takeAway(lease);
  }

  /**
   * Ends a hold at shutdown. One with a `leaseTime` and no code running under it stays in Redis, since its
   * owner may have left it to expire so that a job does not run again. The owner can still release it.
   */
  private takeAway(lease: ActiveLease): void {
    lease.lose('the client shut down before it was released');
    const isLeftToExpire = lease.endsAt < Infinity && lease.scopes === 0;
    if (!isLeftToExpire) void lease.giveUp(false);
  }
}

async function emptied(group: readonly Holds[]): Promise<void> {
  while (group.some(({ keeper }) => keeper.leases.size > 0))
    await Promise.all(group.map(({ keeper }) => keeper.emptied()));
}
