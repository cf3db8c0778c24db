/** Times are whole milliseconds. */
export interface ThrottleRule {
  readonly limit: number;
  readonly ttl: number;
  /** 0 refuses the hits over the limit, and blocks nobody. */
  readonly blockDuration: number;
}

/** `blockedFor` is -1 for a hit that may pass. */
export type HitReply = [hits: number, resetIn: number, blockedFor: number];

/**
 * One caller's hits, as @nestjs/throttler counts them. Each counts for `ttl`. The first over the limit
 * starts a block, during which none is counted and after which all are forgotten.
 */
export interface ThrottleStore {
  /** @param id Unique to the hit. */
  hit(id: string, rule: ThrottleRule): Promise<HitReply>;
}
