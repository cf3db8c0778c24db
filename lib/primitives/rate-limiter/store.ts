export interface Rate {
  readonly rate: number;
  readonly per: number;
  readonly burst: number | undefined;
}

/** Where one limiter's grants are counted. Times are milliseconds. */
export interface LimiterStore {
  /** The permits left, or minus the time to wait. */
  take(permits: number): Promise<number>;
  /**
   * For each caller, 0 if it can be served within its patience, behind `ahead` permits and the callers
   * before it who can. Else its wait.
   */
  forecast(ahead: number, callers: { permits: number; patience: number }[]): Promise<number[]>;
  count(): Promise<number>;
}
