import type { Lease } from './lease.js';

interface Group {
  readonly leases: Set<Lease>;
  readonly ticker: NodeJS.Timeout;
}

const MAX_PERIOD = 2 ** 31 - 1;

/** Knows every live lease of a client. Those of one duration renew in one tick, and so in few commands. */
export class LeaseKeeper {
  private readonly groups = new Map<number, Group>();
  private readonly fixed = new Set<Lease>();
  private readonly retries = new Set<Lease>();
  private count = 0;
  private whenEmpty: (() => void) | undefined;

  add(lease: Lease): void {
    this.setFor(lease).add(lease);
    this.count++;
  }

  remove(lease: Lease): void {
    if (this.setFor(lease).delete(lease) && --this.count === 0) this.whenEmpty?.();
  }

  /** Without this, two failures in a row would lose the lease. */
  retrySoon(lease: Lease): void {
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
    return [...this.fixed, ...[...this.groups.values()].flatMap((group) => [...group.leases])];
  }

  find(id: string): Lease | undefined {
    return this.all().find((lease) => lease.tenure.id === id);
  }

  /** Resolves when no lease is left. For the one caller that is shutting down. */
  async emptied(): Promise<void> {
    while (this.count > 0) await new Promise<void>((resolve) => (this.whenEmpty = resolve));
  }

  private setFor({ terms: { renewed, duration } }: Lease): Set<Lease> {
    return renewed ? (this.groups.get(duration) ?? this.startGroup(duration)).leases : this.fixed;
  }

  private startGroup(duration: number): Group {
    const leases = new Set<Lease>();
    const tick = (): void => {
      for (const lease of leases) lease.renew();
      if (leases.size > 0) return;
      clearInterval(group.ticker);
      this.groups.delete(duration);
    };
    const group = { leases, ticker: setInterval(tick, Math.min(duration / 3, MAX_PERIOD)).unref() };
    this.groups.set(duration, group);
    return group;
  }
}
