import { type Alarm, ignore } from '../clock.js';
import type { Busy, Call, Grant } from './call.js';

/**
 * How long an attempt may block in Redis, which takes up to as long again to notice that the time is up.
 * It is short because a process that freezes meanwhile is still granted the lock.
 */
export const BLOCK_TIME = 100;

/** A call's place in a wait queue. A primitive extends it to say how to ask, and which channels announce a change. */
export abstract class Waiter<Value = unknown> {
  readonly outcome: Promise<Value | Busy>;
  resolve: (outcome: unknown) => void = ignore;
  reject: (error: unknown) => void = ignore;
  queue!: WaiterList;
  /** Counts arrivals in the wait queue, from 1. */
  number = 0;
  previous: Waiter | undefined;
  next: Waiter | undefined;
  isQueued = false;
  /** The answer to its last attempt, if that was refused. */
  busy: Busy | undefined;
  /** The timer for its deadline. Set once it has had to wait. */
  alarm: Alarm | undefined;
  stopListening: (() => void) | undefined;
  /** Its next attempt should block in Redis until the lock is released. */
  blocks = false;
  /** Unblocks that attempt. */
  interrupt: (() => void) | undefined;

  /** @param urgent It goes ahead of those who are not. */
  constructor(
    readonly call: Call,
    readonly permits = 1,
    readonly urgent = false,
  ) {
    this.outcome = new Promise((resolve, reject) => {
      this.resolve = resolve as (outcome: unknown) => void;
      this.reject = reject;
    });
  }

  /** The channels to listen on after a refusal. With none there is no polling: only `retryIn` or `wake` makes it ask. */
  abstract get channels(): readonly string[];

  /** Asks once. Rejects rather than throws. */
  abstract attempt(): Promise<Grant<Value> | Busy>;

  /** Whether its next attempt can wait in Redis, after this refusal. */
  canBlock(_busy: Busy): boolean {
    return false;
  }

  /** Gives back a grant that came after the caller had gone. Must not throw. */
  discard(_value: Value): void {}

  /** Cleans up after it has left the wait queue. A refused caller is answered only afterwards. Must not reject. */
  leave(_granted: boolean): Promise<unknown> | undefined {
    return undefined;
  }
}

/** The order of a wait queue: urgent waiters first, then by arrival. Any of them can leave in constant time. */
export abstract class WaiterList {
  head: Waiter | undefined;
  tail: Waiter | undefined;
  /** What all its waiters want together. */
  permits = 0;
  private lastUrgent: Waiter | undefined;
  private arrivals = 0;

  /** @param id Unique across clients. Empty for the private wait queue of a caller who will not wait. */
  constructor(readonly id: string) {}

  get isSingleAttempt(): boolean {
    return this.id === '';
  }

  get isEmpty(): boolean {
    return this.head === undefined;
  }

  /** Asks again soon. */
  abstract wake(): void;
  /** These end one waiter's wait now, unless it is over. */
  abstract refuse(waiter: Waiter, busy: Busy): void;
  abstract fail(waiter: Waiter, error: unknown): void;

  /** The waiters at the back for as long as they match, in order. */
  back(matches: (waiter: Waiter) => boolean = () => true): Waiter[] {
    const waiters = [];
    for (let waiter = this.tail; waiter && matches(waiter); waiter = waiter.previous) waiters.push(waiter);
    return waiters.reverse();
  }

  /** Up to `count` waiters from the front that all want as many permits as the first. */
  protected front(count: number): Waiter[] {
    const waiters = [];
    for (let waiter = this.head; waiter && waiters.length < count; waiter = waiter.next) {
      if (waiter.permits !== this.head!.permits) break;
      waiters.push(waiter);
    }
    return waiters;
  }

  protected link(waiter: Waiter): void {
    const previous = waiter.urgent ? this.lastUrgent : this.tail;
    this.join(waiter, previous ? previous.next : this.head);
    this.join(previous, waiter);
    if (waiter.urgent) this.lastUrgent = waiter;
    waiter.queue = this;
    waiter.number = ++this.arrivals;
    waiter.isQueued = true;
    this.permits += waiter.permits;
  }

  protected unlink(waiter: Waiter): void {
    if (waiter === this.lastUrgent) this.lastUrgent = waiter.previous;
    this.join(waiter.previous, waiter.next);
    waiter.previous = waiter.next = undefined;
    waiter.isQueued = false;
    this.permits -= waiter.permits;
  }

  private join(first: Waiter | undefined, second: Waiter | undefined): void {
    if (first === undefined) this.head = second;
    else first.next = second;
    if (second === undefined) this.tail = first;
    else second.previous = first;
  }
}
