import { ignore } from '../clock.js';
import type { Runtime } from '../runtime.js';
import type { Call } from '../waiting/call.js';
import { Refusal } from '../waiting/target.js';
import type { Lease, Terms } from './lease.js';
import { Turns } from './turns.js';

/** One named thing that can be held. */
export interface Resource {
  readonly runtime: Runtime;
  readonly name: string;
  /** Its main key. Re-entry goes by this and the runtime. */
  readonly key: string;
  readonly exclusive: boolean;
  /** Set for a semaphore, of which the whole is never held. */
  readonly permits?: number;
  /** Waits for a fresh lease. For a semaphore, `reused` permits are already held. */
  take(call: Call, terms: Terms, reused: number): Promise<Lease | Refusal>;
}

/** What entitles a claim to run: a lease in Redis, or a turn inside another claim. */
export interface Seat {
  release(): Promise<void> | undefined;
  downgrade(): Promise<void> | undefined;
}

/**
 * One name of one hold. Re-entry makes a tree of claims on one lease. A claim keeps its seat until
 * it and everything under it are released, and shares the seat once only readers are left.
 */
export class Claim {
  /** How many scopes are open on it. */
  scopes = 0;
  fencingToken: number | undefined;
  private users = 0;
  private writers = 0;
  private turns: Turns | undefined;

  private constructor(
    readonly resource: Resource,
    readonly lease: Lease,
    readonly permits: number,
    private seat: Seat | undefined,
    readonly parent: Claim | undefined,
  ) {
    this.fencingToken = parent?.fencingToken;
    void this.count(1, this.exclusive);
  }

  /** @param base The re-entered permits that the lease adds to. They are kept for as long as it is. */
  static on(lease: Lease, resource: Resource, base: Claim | undefined): Claim {
    if (base === undefined) return new Claim(resource, lease, resource.permits ?? 0, lease, undefined);
    void base.count(1, true);
    const release = (): Promise<void> => {
      base.discard();
      return lease.release();
    };
    return new Claim(resource, lease, resource.permits!, { release, downgrade: () => undefined }, undefined);
  }

  get exclusive(): boolean {
    return this.resource.exclusive;
  }

  /** The new claim counts from now, so the lease outlasts this claim's owner while it waits its turn. */
  async reenter(resource: Resource, call: Call): Promise<Claim | Refusal> {
    const claim = new Claim(resource, this.lease, this.permits, undefined, this);
    try {
      const seat = await (this.turns ??= new Turns(resource.runtime, resource.name)).take(claim, call);
      if (seat instanceof Refusal) {
        claim.discard();
        return seat;
      }
      claim.seat = seat;
      return claim;
    } catch (error) {
      claim.discard();
      throw error;
    }
  }

  /** Call once. Resolves when Redis knows, if this changed anything there. */
  release(): Promise<void> | undefined {
    return this.count(-1, this.exclusive);
  }

  discard(): void {
    this.release()?.catch(ignore);
  }

  /** The ids under which others wait for what this claim keeps from them. */
  occupies(): string[] {
    if (this.lease.lost) return [];
    if (this.parent !== undefined) return [this.parent.turns!.resource.id, ...this.parent.occupies()];
    return this.resource.permits === undefined ? [this.resource.key] : [];
  }

  /** Only the root's seat is a lease, so at most one promise comes back. */
  private count(change: 1 | -1, exclusive: boolean): Promise<void> | undefined {
    let outcome: Promise<void> | undefined;
    // oxlint-disable-next-line typescript/no-this-alias -- a loop, as re-entry may be deeper than the stack
    for (let claim: Claim | undefined = this; claim !== undefined; claim = claim.parent) {
      claim.users += change;
      if (exclusive) claim.writers += change;
      if (claim.users === 0) outcome = claim.seat?.release();
      else if (exclusive && claim.writers === 0) outcome = claim.seat?.downgrade();
    }
    return outcome;
  }
}
