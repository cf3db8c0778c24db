import type { Request } from '../redis/operation.js';
import type { Call } from '../waiting/call.js';
import type { Waiter } from '../waiting/waiter.js';

/** A grant that ends unless it is renewed. */
export interface Lease {
  /** Unique to one attempt, so that a script that runs twice or late can tell. */
  readonly id: string;
  readonly permits: number;
  readonly duration: number;
  readonly renewed: boolean;
  /** Its duration or mode is new, and Redis has not confirmed that yet. */
  readonly changed: boolean;
  /** For how long it has guarded no work: 0 while a caller has a hold on it, Infinity if none ever had. */
  readonly idleTime: number;
  /** Called before each answer to whether it is still held. It loses the lease if its client has run out of time. */
  checkOwner?: () => void;
}

/** A reply to come, with how often and when its request was sent. */
export type Sent<Reply> = Pick<Request<Reply>, 'reply' | 'sends' | 'sentAt'>;

/** A grant is a number: how many more could be granted. A refusal has when to retry (-1 if unknown), and the holder. */
export type TakeReply = number | [retryIn: number, holder?: string];

export type SentAttempt = Sent<TakeReply>;

export function isGrant(reply: TakeReply): reply is number {
  return typeof reply === 'number';
}

/** The name of a hold on all of these. */
export function nameOf(lockables: readonly Lockable[]): string {
  return lockables.length === 1 ? lockables[0]!.name : lockables.map(({ name }) => name).join(', ');
}

/** How long Redis remembers a revoked id. A copy of `take` that runs even later holds the lock for one lease. */
export const REVOCATION_LIFE = 30_000;

/**
 * The contract for anything that can be held. Waiting, renewal, the loss signal, re-entry and shutdown
 * are the core's. `renew` and `release` reply 1 if the lease was still there, else 0.
 */
export interface Lockable {
  readonly name: string;
  /** Calls of one client with the same key re-enter each other. */
  readonly key: string;
  /** Calls with the same wait queue wait behind each other. */
  readonly queue: string;
  /** `pooled` is a semaphore: each holder has some of its permits. */
  readonly mode: 'exclusive' | 'shared' | 'pooled';
  /** Where a change is announced. */
  readonly channels: readonly string[];
  /** Whether a lease may pass to the next waiter of this client without a request. */
  readonly handsOver?: boolean;
  /** The wait queue of the readers whom such a hand-over keeps waiting. */
  readonly sharedQueue?: string;
  /** Whether waiters are served strictly in order of arrival. */
  readonly fair?: boolean;
  /** Whether Redis records when its holders leave, so that a transaction with an older snapshot can be refused. */
  readonly keepsHistory?: boolean;
  /** For a lockable that keeps its waiters' places in Redis too. No method may fail. */
  readonly tickets?: {
    join(waiter: Waiter): void;
    /** Whether an attempt can now wait in Redis until this holder releases. */
    canBlockBehind(holder: string | undefined): boolean;
    /** Where this holder's release is announced, besides `channels`. */
    channelsBehind(holder: string): string[];
    leave(waiter: Waiter, granted: boolean): Promise<unknown> | undefined;
  };

  take(lease: Lease, waiter: Waiter): SentAttempt;
  /** Like `take`, for a call that will be first in the wait queue of this id if it is refused. */
  takeFirst?(lease: Lease, call: Call, queueId: string): SentAttempt;
  /**
   * Never creates the lease. A duration of 0 keeps its expiry. A shared lockable also accepts an
   * exclusive lease on its key, and converts it.
   */
  renew(lease: Lease, duration: number): Sent<number>;
  release(lease: Lease): Sent<number>;
  /** Makes Redis refuse any copy of `take` that is still on its way. */
  revoke(lease: Lease): Promise<unknown>;
  /** With `keepsHistory`: the microseconds since the last writer left, or -1 if none is on record. */
  sinceLastHolder?(): Promise<number>;
  /** Records that the lease no longer writes, as `release` does too. Must not throw. */
  leaveHistory?(lease: Lease): void;
}
