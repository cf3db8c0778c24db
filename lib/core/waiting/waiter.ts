import { type Alarm, ignore } from '../clock.js';
import type { Call } from './call.js';
import type { Refusal } from './target.js';

/** A call's place in one line. */
export class Waiter<Want, Value> {
  readonly outcome: Promise<Value | Refusal>;
  resolve: (outcome: Value | Refusal | Promise<Refusal>) => void = ignore;
  reject: (error: unknown) => void = ignore;
  previous: Waiter<Want, Value> | undefined;
  next: Waiter<Want, Value> | undefined;
  inLine = true;
  /** Set once it has had to wait. */
  alarm: Alarm | undefined;
  stopListening: (() => void) | undefined;

  /** @param number Counts arrivals in the line, from 1. */
  constructor(
    readonly call: Call,
    readonly want: Want,
    readonly permits: number,
    readonly number: number,
  ) {
    this.outcome = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }
}

/** Waiters in order of arrival. Any of them can leave in constant time. */
export class WaiterQueue<Want, Value> {
  head: Waiter<Want, Value> | undefined;
  tail: Waiter<Want, Value> | undefined;
  permits = 0;

  add(waiter: Waiter<Want, Value>): void {
    waiter.previous = this.tail;
    if (this.tail === undefined) this.head = waiter;
    else this.tail.next = waiter;
    this.tail = waiter;
    this.permits += waiter.permits;
  }

  remove(waiter: Waiter<Want, Value>): void {
    const { previous, next } = waiter;
    if (previous === undefined) this.head = next;
    else previous.next = next;
    if (next === undefined) this.tail = previous;
    else next.previous = previous;
    waiter.previous = waiter.next = undefined;
    waiter.inLine = false;
    this.permits -= waiter.permits;
  }

  /** Up to `count` waiters from the front that all want as many permits as the first. */
  front(count: number): Waiter<Want, Value>[] {
    const waiters = [];
    for (let waiter = this.head; waiter !== undefined && waiters.length < count; waiter = waiter.next) {
      if (waiter.permits !== this.head!.permits) break;
      waiters.push(waiter);
    }
    return waiters;
  }

  /** The waiters that arrived after the one with this number. */
  after(number: number): Waiter<Want, Value>[] {
    const waiters = [];
    for (let waiter = this.tail; waiter !== undefined && waiter.number > number; waiter = waiter.previous) {
      waiters.push(waiter);
    }
    return waiters.reverse();
  }
}
