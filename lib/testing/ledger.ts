import { now } from '../core/clock.js';
import type { Resource } from '../core/holds/claim.js';
import { Lease, type Tenure, type Terms } from '../core/holds/lease.js';
import { Request } from '../core/redis/request.js';
import type { Runtime } from '../core/runtime.js';
import { type Grant, Refusal, type Target } from '../core/waiting/target.js';

/** What a caller asks of one name. A semaphore has `permits` and a `limit`. */
export interface Demand {
  readonly name: string;
  /** Tells a lock from a semaphore of the same name. */
  readonly key: string;
  readonly exclusive: boolean;
  readonly permits?: number;
  readonly limit?: number;
}

interface Want {
  readonly demand: Demand;
  readonly terms: Terms;
}

function answered(reply: number): Request<number> {
  const request = new Request<number>([], []);
  request.sentAt = now();
  request.resolve(reply);
  return request;
}

/** What the fake has in place of Redis: who holds what, and the faults that a test has set. */
export class Ledger {
  readonly taken: string[] = [];
  readonly faults = new Map<string, 'busy' | 'lost'>();
  private readonly grants = new Map<Lease, Demand>();

  constructor(readonly runtime: Runtime) {}

  held(): string[] {
    return [...new Set(this.live().map(({ name }) => name))];
  }

  live(key?: string): Demand[] {
    return [...this.grants]
      .filter(([lease, demand]) => !lease.lost && (key === undefined || demand.key === key))
      .map(([, demand]) => demand);
  }

  isBusy(name: string): boolean {
    return this.faults.get(name) === 'busy';
  }

  setFault(name: string, fault: 'busy' | 'lost'): void {
    this.faults.set(name, fault);
    this.evict(name, `the test made it ${fault}`);
  }

  /** Called once the work has begun, since a hold that is lost earlier is never handed out. */
  applyLosses(names: readonly string[]): void {
    for (const name of names) if (this.faults.get(name) === 'lost') this.setFault(name, 'lost');
  }

  evict(name: string, reason: string): void {
    for (const [lease, demand] of this.grants) {
      if (demand.name !== name) continue;
      lease.lose(reason);
      lease.tenure.release();
    }
  }

  resource(demand: Demand): Resource {
    const { runtime } = this;
    const target: Target<Want, Lease> = {
      channels: [],
      attempt: async ({ want }) => this.attempt(want),
      discard: (lease) => lease.discard(),
    };
    return {
      ...demand,
      runtime,
      take: async (call, terms, reused) => {
        if (this.isBusy(demand.name)) return new Refusal(Infinity);
        const permits = demand.permits && demand.permits - reused;
        return runtime.lines.wait(demand.key, () => target, call, { demand: { ...demand, permits }, terms });
      },
    };
  }

  usedPermits(key: string): number {
    return this.live(key).reduce((sum, { permits = 0 }) => sum + permits, 0);
  }

  private hasRoomFor({ name, key, exclusive, permits = 0, limit }: Demand): boolean {
    if (this.isBusy(name)) return false;
    if (limit !== undefined) return this.usedPermits(key) + permits <= limit;
    return this.live(key).every((other) => !exclusive && !other.exclusive);
  }

  private attempt({ demand, terms }: Want): Grant<Lease> | Refusal {
    if (!this.hasRoomFor(demand)) return new Refusal(Infinity);
    const update = (next?: Demand): Request<number> => {
      if (next === undefined) this.grants.delete(lease);
      else this.grants.set(lease, next);
      this.runtime.lines.find(demand.key)?.wake();
      return answered(1);
    };
    const tenure: Tenure = {
      id: this.runtime.identity.nextHolder(),
      key: demand.key,
      renew: () => answered(1),
      release: () => update(),
      revoke: () => Promise.resolve(),
      asShared: () => ({ ...tenure, renew: () => update({ ...demand, exclusive: false }) }),
    };
    const lease: Lease = new Lease(this.runtime, demand.name, tenure, terms, now(), false);
    lease.start();
    // Listening sets a timer, which for an endless lease would keep the test's process alive.
    if (!terms.renewed) lease.onLost(() => update());
    this.grants.set(lease, demand);
    this.taken.push(demand.name);
    return { value: lease, room: 1 };
  }
}
