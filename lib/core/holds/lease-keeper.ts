import type { Lease } from './lease.js';

/** An array in which each lease knows its position. A Set that changes this often burdens the collector. */
class LeaseList {
  readonly leases: Lease[] = [];

  add(lease: Lease): void {
    lease.position = this.leases.push(lease) - 1;
  }

  remove(lease: Lease): void {
    const last = this.leases.pop()!;
    if (last !== lease) this.leases[(last.position = lease.position)] = last;
    lease.position = -1;
  }
}

const MAX_PERIOD = 2 ** 31 - 1;

/** Knows every live lease of a client. Those of one duration renew in one tick, and so in few commands. */
export class LeaseKeeper {
  private readonly groups = new Map<number, LeaseList>();
  private readonly fixed = new LeaseList();
  private readonly retries = new Set<Lease>();
  private count = 0;
  private whenEmpty: (() => void) | undefined;

  add(lease: Lease): void {
    this.listFor(lease).add(lease);
    this.count++;
  }

  remove(lease: Lease): void {
    if (lease.position < 0) return;
    this.listFor(lease).remove(lease);
    if (--this.count === 0) this.whenEmpty?.();
  }

  /** Renews ahead of the next round. Without this, two failures in a row would lose the lease. */
  retrySoon(lease: Lease): void {
    if (!lease.terms.renewed) return;
    if (this.retries.size === 0) {
      const retryAll = (): void => {
        for (const failed of this.retries) failed.renew();
        this.retries.clear();
      };
      setTimeout(retryAll, Math.min(1000, lease.terms.duration / 12)).unref();
    }
    this.retries.add(lease);
  }

  all(): Lease[] {
    return [this.fixed, ...this.groups.values()].flatMap(({ leases }) => leases);
  }

  /** Resolves when no lease is left. For the one caller that is shutting down. */
  async emptied(): Promise<void> {
    while (this.count > 0) await new Promise<void>((resolve) => (this.whenEmpty = resolve));
  }

  private listFor({ terms: { renewed, duration } }: Lease): LeaseList {
    return renewed ? (this.groups.get(duration) ?? this.startGroup(duration)) : this.fixed;
  }

  private startGroup(duration: number): LeaseList {
    const group = new LeaseList();
    const tick = (): void => {
      // A copy, because a lease that turns out to be lost leaves the list.
      for (const lease of group.leases.slice()) lease.renew();
      if (group.leases.length > 0) return;
      clearInterval(ticker);
      this.groups.delete(duration);
    };
    const ticker = setInterval(tick, Math.min(duration / 3, MAX_PERIOD)).unref();
    this.groups.set(duration, group);
    return group;
  }
}
