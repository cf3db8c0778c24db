import { AsyncLocalStorage } from 'node:async_hooks';
import { type Duration, invalid, toTimeLimit } from '../arguments.js';
import { now } from '../clock.js';
import { RedissonError } from '../errors.js';
import { type CallEvent, events, type PrimitiveKind } from '../events.js';

export interface WaitOptions {
  /** How long to wait for others to make way. 0 is one attempt. */
  waitTime?: Duration;
  /** Aborts the wait, which then rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Names this kind of call in telemetry, where the name itself would be too varied. */
  label?: string;
}

export const WAIT_OPTIONS = ['waitTime', 'signal', 'label'] as const;

/** The answer to an attempt that succeeded. */
export interface Grant<Value> {
  readonly value: Value;
  /** How many more of the same could be granted now. 0 means none until this one is given back. */
  readonly room: number;
  /** Milliseconds until the grant expires. No message announces an expiry. */
  readonly endsIn?: number;
}

/** The answer to an attempt that was refused. It is not an error, since most never reach the caller. */
export class Busy {
  /**
   * @param retryIn Milliseconds until the answer may change without a message, as when a lease expires.
   * @param holder The current holder, if known.
   */
  constructor(
    readonly retryIn: number,
    readonly holder?: string,
  ) {}
}

let lastId = 0;

/** One call that may have to wait, from its start until it proceeds or gives up. */
export class Call<Scope = unknown> {
  readonly subject: CallEvent;
  readonly startedAt = now();
  readonly waitTime: number;
  readonly deadline: number;
  /** Replicas must confirm a grant by this time. With a `waitTime` of 0, only `commandTimeout` limits that. */
  confirmBy: number;
  readonly signal: AbortSignal | undefined;
  /** The holds around the call, which mean nothing to a wait queue. */
  scope: Scope | undefined;
  /** It is inside a transaction, and so keeps a database connection while it waits. */
  inTransaction = false;
  /** Aborts when the request's client disconnects. Unlike `signal`, it ends only a call that has to wait. */
  callerGone: AbortSignal | undefined;
  /** A long wait is expected, as in a leader election, so it draws no warning. */
  expectsLongWait = false;
  /** The library's own call, which publishes no events. */
  internal = false;
  /** What an internal call does in place of publishing `wait`. */
  onWait: (() => void) | undefined;
  private waited = false;
  /** The wait may be noticed during another caller's round, and a tracer needs this one's context. */
  private readonly inCallersContext = events.wait.hasSubscribers ? AsyncLocalStorage.snapshot() : undefined;

  constructor(
    client: string | undefined,
    kind: PrimitiveKind,
    name: string,
    options: WaitOptions,
    defaultWait = Infinity,
  ) {
    const { waitTime, signal, label } = options;
    if (signal !== undefined && typeof signal?.throwIfAborted !== 'function') {
      throw invalid('signal', 'an AbortSignal', signal);
    }
    if (label !== undefined && typeof label !== 'string') throw invalid('label', 'a string', label);
    this.waitTime = waitTime === undefined ? defaultWait : toTimeLimit(waitTime, 'waitTime');
    this.deadline = this.startedAt + this.waitTime;
    this.confirmBy = this.waitTime > 0 ? this.deadline : Infinity;
    this.signal = signal;
    this.subject = { id: ++lastId, kind, name, label, client };
  }

  /** Runs a wait that ends in no hold, and publishes how it ended. */
  async reported<Value>(wait: () => Promise<Value | Busy>): Promise<Value | Busy> {
    try {
      const outcome = await wait();
      this.reportOutcome(outcome);
      return outcome;
    } catch (error) {
      this.reportFailure(error);
      throw error;
    }
  }

  reportWaiting(): void {
    if (this.waited) return;
    this.waited = true;
    if (this.internal) this.onWait?.();
    else this.inCallersContext?.(() => events.wait.publish(this.subject));
  }

  reportOutcome(outcome: unknown): void {
    if (outcome instanceof Busy) this.reportRefused('busy');
    else if (events.acquired.hasSubscribers && !this.internal)
      events.acquired.publish({ ...this.subject, waited: now() - this.startedAt });
  }

  reportFailure(error: unknown): void {
    this.reportRefused(error instanceof RedissonError ? error.code : 'aborted');
  }

  private reportRefused(reason: string): void {
    if (!events.refused.hasSubscribers || this.internal) return;
    events.refused.publish({ ...this.subject, waited: now() - this.startedAt, reason });
  }
}
