export interface Rate {
  readonly rate: number;
  readonly per: number;
  readonly burst: number | undefined;
}

/** A grant is the permits left. A refusal is the time to wait, and the permits that are free meanwhile. */
export type TakeReply = number | [wait: number, free: number];

/** Where a limiter's grants are counted. Times are milliseconds. */
export interface LimiterStore {
  take(permits: number): Promise<TakeReply>;
  /**
   * For each caller, 0 if it can be served within `patience` (its remaining wait time), else the wait it would
   * need. It queues behind `ahead` permits and the earlier callers who can be served.
   */
  forecast(ahead: number, callers: { permits: number; patience: number }[]): Promise<number[]>;
  count(): Promise<number>;
  reset(): Promise<unknown>;
}

/** The wait, or 0 for a grant. Then for each counter the permits left, and a stamp that identifies the grant. */
export type TakeAllReply = [wait: number, ...counters: [free: number, stamp: number][]];

/** The count of one name. */
export interface Counter extends LimiterStore {
  /** Counters with the same key are one count. */
  readonly key: string;
  /** Counters with the same slot can be charged in one step. */
  readonly slot: number;
  /** Charges all or none. They are distinct counters of this store and slot. */
  takeAll(charges: { counter: Counter; permits: number }[]): Promise<TakeAllReply>;
  refund(permits: number, stamp: number): Promise<unknown>;
}
