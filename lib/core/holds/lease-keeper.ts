interface Renewable {
  readonly duration: number;
  readonly renewed: boolean;
  renew(): void;
}

const MAX_PERIOD = 2 ** 31 - 1;

/** Knows every live lease of a client. Those of one duration renew in one tick, and so in few commands. */
export class LeaseKeeper<Lease extends Renewable> {
  leases = new Set<Lease>();
  private readonly tickers = new Map<number, NodeJS.Timeout>();
  private readonly retries = new Set<Lease>();
  private readonly whenEmpty: (() => void)[] = [];

  /** Call it again when the lease's duration changes. */
  add(lease: Lease): void {
    this.leases.add(lease);
    const { renewed, duration } = lease;
    if (!renewed || this.tickers.has(duration)) return;
    const period = Math.min(duration / 3, MAX_PERIOD);
    this.tickers.set(duration, setInterval(() => this.renewAll(duration), period).unref());
  }

  remove(lease: Lease): void {
    if (!this.leases.delete(lease) || this.leases.size > 0) return;
    // A long-lived table keeps what passed through it from being collected young.
    this.leases = new Set();
    while (this.whenEmpty.length > 0) this.whenEmpty.pop()!();
  }

  /** Renews ahead of the next round. Without this, two failures in a row would lose the lease. */
  retrySoon(lease: Lease): void {
    if (!lease.renewed) return;
    if (this.retries.size === 0) {
      const retryAll = (): void => {
        for (const failed of this.retries) failed.renew();
        this.retries.clear();
      };
      setTimeout(retryAll, Math.min(1000, lease.duration / 12)).unref();
    }
    this.retries.add(lease);
  }

  /** Resolves when no lease is left. */
  async emptied(): Promise<void> {
    while (this.leases.size > 0) await new Promise<void>((resolve) => this.whenEmpty.push(resolve));
  }

  private renewAll(duration: number): void {
    const due = [...this.leases].filter((lease) => lease.renewed && lease.duration === duration);
    for (const lease of due) lease.renew();
    if (due.length > 0) return;
    clearInterval(this.tickers.get(duration));
    this.tickers.delete(duration);
  }
}
