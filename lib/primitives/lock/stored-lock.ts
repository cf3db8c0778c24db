import type { Lease, Lockable } from '../../core/holds/lockable.js';

/** How a caller queues. Each style has its own wait queue in the process. */
export type LockStyle = 'write' | 'fair' | 'read';

export type LockSide = 'read' | 'write' | 'any';

export type StoredMode = 'free' | 'read' | 'write' | 'string';

/** `ttl` is PTTL's. `reads` is 1 if anyone reads, which a Java writer may do too. */
export type LockState = [mode: StoredMode, ttl: number, reads: 0 | 1];

/** How long the end of a hold is remembered. An older snapshot is treated as stale. */
export const HISTORY_LIFE = 600_000;

/** One name of a lock, taken in one style. */
export interface StoredLock extends Lockable {
  state(): Promise<LockState>;
  /** Evicts the holders if their mode fits `side`, and resolves to whether there were any. */
  force(side: LockSide): Promise<boolean>;
  /** The next token, or with a `floor` the last one raised to it. 0 if the lease is gone. */
  issueToken(lease: Lease, floor: number, tokenTtl: number): Promise<number>;
  /** Notes a holder, unless its id is empty. Resolves to the microseconds since the one before it left, or -1. */
  enterHistory(id: string): Promise<number>;
  /** @param hasRun False leaves the time of the holder before it. */
  leaveHistory(id: string, hasRun: boolean): Promise<unknown>;
}
