import type { Runtime } from '../runtime.js';
import type { Call } from '../waiting/call.js';
import { BARE_SIBLING, SIBLING } from '../waiting/slow-waits.js';
import { type Grant, Refusal, type Target } from '../waiting/target.js';
import type { Waiter } from '../waiting/waiter.js';
import type { Claim, Seat } from './claim.js';

/** Keeps apart the calls that re-enter one claim: one exclusive call at a time, or any number of shared ones. */
export class Turns implements Target<Claim, Seat> {
  readonly channels = [];
  readonly resource: { id: string; name: string };
  private readonly seated = new Set<Claim>();
  private exclusive = false;

  constructor(
    private readonly runtime: Runtime,
    name: string,
  ) {
    this.resource = { id: `turn ${runtime.identity.next()}`, name };
  }

  take(claim: Claim, call: Call): Seat | Promise<Seat | Refusal> {
    const { lines } = this.runtime;
    lines.admit(call);
    if (lines.find(this) === undefined && this.hasRoomFor(claim)) return this.seat(claim);
    return lines.wait(this, () => this, call, claim);
  }

  attempt({ want: claim }: Waiter<Claim, Seat>): Promise<Grant<Seat> | Refusal> {
    if (claim.lease.lost) return Promise.reject(claim.lease.lost);
    if (this.hasRoomFor(claim)) return Promise.resolve({ value: this.seat(claim), room: 1 });
    const [occupant] = this.seated;
    return Promise.resolve(new Refusal(Infinity, occupant!.scopes === 0 ? BARE_SIBLING : SIBLING));
  }

  discard(seat: Seat): void {
    void seat.release();
  }

  private hasRoomFor(claim: Claim): boolean {
    return this.seated.size === 0 || (!this.exclusive && !claim.exclusive);
  }

  private seat(claim: Claim): Seat {
    this.seated.add(claim);
    this.exclusive = claim.exclusive;
    const share = (): undefined => {
      this.exclusive = false;
      this.runtime.lines.find(this)?.wake();
    };
    return {
      downgrade: share,
      release: () => {
        this.seated.delete(claim);
        return share();
      },
    };
  }
}
