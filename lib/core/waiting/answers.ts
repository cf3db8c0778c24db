/** An attempt succeeded. */
export interface Grant<Value> {
  readonly value: Value;
  /** How many more of the same could be granted now. 0 means none until this one is given back. */
  readonly room: number;
  /** Milliseconds until it ends by itself, with no message to say so. */
  readonly endsIn?: number;
}

/** "Not now." A value rather than an error, since most are never shown to anyone. */
export class Busy {
  /**
   * @param retryIn Milliseconds until the answer may change with no message to say so.
   * @param holder Whoever is in the way, if known.
   */
  constructor(
    readonly retryIn: number,
    readonly holder?: string,
  ) {}
}
