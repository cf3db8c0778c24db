import type { Waiter } from './waiter.js';

export interface Grant<Value> {
  readonly value: Value;
  /** How many more of the same could be granted now. 0 means none until this one is given back. */
  readonly room: number;
  /** Milliseconds until it ends by itself, with no message to say so. */
  readonly endsIn?: number;
}

/** "Not now." A value rather than an error, since most refusals are never shown to anyone. */
export class Refusal {
  /**
   * @param retryIn Milliseconds until the answer may change with no message to say so.
   * @param holder The id of whoever is in the way, if known.
   */
  constructor(
    readonly retryIn: number,
    readonly holder?: string,
  ) {}
}

/** What a primitive tells a line: how to ask for it, and where news of it is published. */
export interface Target<Want, Value> {
  readonly channels: readonly string[];
  /** Only time can change the answer, so there is no polling and `retryIn` is the least wait. */
  readonly predictable?: boolean;
  /** What waiters are waiting for, if it has holders. Any one holder of a `pooled` resource can make way. */
  readonly resource?: { readonly id: string; readonly name: string; readonly pooled?: boolean };
  /** Asks once. `queued` is false for a caller who will not wait. Rejects rather than throws. */
  attempt(waiter: Waiter<Want, Value>, queued: boolean): Promise<Grant<Value> | Refusal>;
  /** Gives back a grant whose caller has gone. Must not throw. */
  discard?(value: Value, want: Want): void;
  /** An attempt was refused. */
  refused?(): void;
  /** A waiter joined behind others. */
  arrived?(waiter: Waiter<Want, Value>): void;
  /** A waiter left. Must not reject. */
  departed?(waiter: Waiter<Want, Value>, granted: boolean, last: boolean): Promise<unknown> | undefined;
  heard?(message: string): void;
  /** The refusal of each newcomer that cannot succeed in time, with `ahead` permits queued before them. */
  screen?(newcomers: Waiter<Want, Value>[], ahead: number): Promise<(Refusal | undefined)[]>;
}
