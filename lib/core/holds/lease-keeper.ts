import { settleWithin } from '../clock.js';
import { Table } from '../table.js';

interface Renewable {
  readonly duration: number;
  readonly renewed: boolean;
  readonly expiresAt: number;
  /** Never rejects. */
  renew(): Promise<void> | undefined;
}

const MAX_PERIOD = 2 ** 31 - 1;
/** More renewals at once would block the event loop, and time out in their own queue. */
const WAVE = 10_240;
/** A server that is down must not hold up the leases on the others for longer. */
const WAVE_TIME = 250;

/** Renews the live leases of a client. Those of one duration renew in one tick, and so in few commands. */
export class LeaseKeeper<Lease extends Renewable> {
  readonly leases = new Table<Lease, Lease>();
  private readonly tickers = new Map<number, NodeJS.Timeout>();
  private readonly retries = new Set<Lease>();
  private readonly whenEmpty: (() => void)[] = [];
  /** The durations whose round is under way, and whether the next is due already. */
  private readonly underWay = new Map<number, boolean>();

  /** Call it again when the lease's duration changes. */
  add(lease: Lease): void {
    this.leases.set(lease, lease);
    const { renewed, duration } = lease;
    if (!renewed || this.tickers.has(duration)) return;
    const period = Math.min(duration / 3, MAX_PERIOD);
    this.tickers.set(duration, setInterval(() => this.renewAll(duration), period).unref());
  }

  remove(lease: Lease): void {
    this.leases.delete(lease);
    while (this.leases.size === 0 && this.whenEmpty.length > 0) this.whenEmpty.pop()!();
  }

  /** Renews ahead of the next round. Without this, two failures in a row would lose the lease. */
  retrySoon(lease: Lease): void {
    if (!lease.renewed) return;
    if (this.retries.size === 0) {
      const retryAll = (): void => {
        void renewInWaves([...this.retries]);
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
    if (this.underWay.has(duration)) return void this.underWay.set(duration, true);
    const due = [...this.leases].filter((lease) => lease.renewed && lease.duration === duration);
    if (due.length === 0) {
      clearInterval(this.tickers.get(duration));
      this.tickers.delete(duration);
    }
    this.underWay.set(duration, false);
    void renewInWaves(due).then(() => {
      const isBehind = this.underWay.get(duration);
      this.underWay.delete(duration);
      if (isBehind) this.renewAll(duration);
    });
  }
}

/** Renews in groups of `WAVE`, those that expire first going first. Resolves when the last group has been sent. */
async function renewInWaves(leases: Renewable[]): Promise<void> {
  if (leases.length > WAVE) leases.sort((a, b) => a.expiresAt - b.expiresAt);
  for (let start = 0; start < leases.length; start += WAVE) {
    const wave = leases.slice(start, start + WAVE).flatMap((lease) => lease.renew() ?? []);
    // Answers come in order, so waiting for the last waits for all.
    if (start + WAVE < leases.length && wave.length > 0) await settleWithin(WAVE_TIME, wave.at(-1)!);
  }
}
