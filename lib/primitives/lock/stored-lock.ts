import type { Lease, Lockable } from '../../core/holds/lockable.js';

/** How a caller queues. Each style has its own wait queue in the process. */
export type LockStyle = 'write' | 'fair' | 'read';

/** Only a plain lock is handed over within a client. The library's own locks keep no history. */
export type LockUse = 'plain' | 'fenced' | 'own';

export type LockSide = 'read' | 'write' | 'any';

export type StoredMode = 'free' | 'read' | 'write' | 'string';

/** `ttl` is PTTL's. `reads` is 1 if anyone reads, which a Java writer may do too. */
export type LockState = [mode: StoredMode, ttl: number, reads: 0 | 1];

/** One name of a lock, taken in one style. */
export interface StoredLock extends Lockable {
  state(): Promise<LockState>;
  /** Evicts the holders if their mode fits `side`, and resolves to whether there were any. */
  force(side: LockSide): Promise<boolean>;
  /** The next token, or with a `floor` the last one raised to it. 0 if the lease is gone. */
  issueToken(lease: Lease, floor: number, tokenTtl: number): Promise<number>;
}
