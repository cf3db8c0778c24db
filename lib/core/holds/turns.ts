import { Busy, type Grant } from '../waiting/answers.js';
import type { Call } from '../waiting/call.js';
import { POLL_INTERVAL } from '../waiting/line.js';
import { Waiter } from '../waiting/waiter.js';
import type { WaitingClient } from './lease-waiter.js';
import type { Resource } from './resource.js';

/** Stands for the holder when a nested call waits for its turn inside a hold. */
export const BARE_SIBLING = 'bare sibling';
export const SIBLING = 'sibling';

interface Sibling {
  readonly resource: Resource;
  readonly exclusive: boolean;
  readonly scopes: number;
  readonly lost: Error | undefined;
}

/** Keeps apart the calls that re-enter one claim: one exclusive call at a time, or any number of shared ones. */
export class Turns {
  /** Names its line, and what its waiters want in the search for deadlocks. */
  readonly id: string;
  private readonly inside = new Set<Sibling>();
  private exclusive = false;

  constructor(readonly client: WaitingClient) {
    this.id = `turn ${client.identity.next()}`;
  }

  /** Lets it in, or says who is in the way. */
  enter(sibling: Sibling): Busy | undefined {
    const [occupant] = this.inside;
    // Nothing announces a lost lease to the line, so it looks again by itself.
    if (occupant && (this.exclusive || sibling.exclusive))
      return new Busy(POLL_INTERVAL, occupant.scopes === 0 ? BARE_SIBLING : SIBLING);
    this.inside.add(sibling);
    this.exclusive = sibling.exclusive;
    return undefined;
  }

  leave(sibling: Sibling): void {
    if (this.inside.delete(sibling)) this.share();
  }

  share(): void {
    this.exclusive = false;
    this.client.lines.find(this.id)?.wake();
  }
}

export class TurnWaiter extends Waiter<true> {
  readonly channels = [];

  constructor(
    call: Call,
    private readonly turns: Turns,
    private readonly sibling: Sibling,
  ) {
    super(call, 1, call.inUnit);
  }

  async attempt(): Promise<Grant<true> | Busy> {
    const { turns, sibling } = this;
    if (sibling.lost) throw sibling.lost;
    if (this.busy) turns.client.slowWaits.check(this, sibling.resource, turns.client);
    return turns.enter(sibling) ?? { value: true, room: 1 };
  }

  override discard(): void {
    this.turns.leave(this.sibling);
  }
}
