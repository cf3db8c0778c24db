import { ignore } from '../clock.js';
import { ClientClosedError } from '../errors.js';
import type { Identity } from '../identity.js';
import { Table } from '../table.js';
import type { Busy, Call } from './call.js';
import { WaitQueue, type WaitQueueOwner, type Messages, tooManyWaiters } from './wait-queue.js';
import type { Waiter } from './waiter.js';

/** A call that is asking without a wait queue, and must be first in it if one is needed. */
interface Reservation {
  enqueue(): void;
}

/** Every wait of one client goes through here. */
export class WaitQueues implements WaitQueueOwner {
  /** The client's default for calls that wait, if it has one. */
  readonly waitTime: number | undefined;
  /** The client's name, if it has one. */
  readonly client: string | undefined;
  readonly maxWaiters: number;
  waiting = 0;
  listening = 0;
  missesMessages = false;
  /** Set once the client is shutting down. */
  private admits: ((call: Call) => boolean) | undefined;
  private readonly queues = new Table<unknown, WaitQueue>();
  private readonly reservations = new Table<unknown, Reservation>();

  constructor(
    readonly messages: Messages,
    private readonly identity: Identity,
    settings: { maxWaiters: number; waitTime: number | undefined; name: string | undefined },
  ) {
    this.waitTime = settings.waitTime;
    this.client = settings.name;
    this.maxWaiters = settings.maxWaiters;
  }

  /** Waits behind the other callers with this key. */
  wait<Value>(key: unknown, waiter: Waiter<Value>): Promise<Value | Busy> {
    this.admit(waiter.call);
    let queue = waiter.call.waitTime === 0 ? new WaitQueue('', this, ignore) : this.find(key);
    if (queue === undefined) {
      queue = this.open(key, this.identity.next());
    } else if (queue.id !== '' && this.waiting >= this.maxWaiters) {
      throw tooManyWaiters(this);
    }
    queue.enter(waiter);
    return waiter.outcome;
  }

  open(key: unknown, id: string): WaitQueue {
    const queue = new WaitQueue(id, this, () => this.queues.delete(key));
    this.queues.set(key, queue);
    return queue;
  }

  reserve(key: unknown, reservation: Reservation): void {
    this.reservations.set(key, reservation);
    this.waiting++;
  }

  unreserve(key: unknown): void {
    this.reservations.delete(key);
    this.waiting--;
  }

  /** Throws if the call was aborted or the client no longer takes it. */
  admit(call: Call): void {
    call.signal?.throwIfAborted();
    const error = this.closedTo(call);
    if (error) throw error;
  }

  closedTo(call: Call): ClientClosedError | undefined {
    return this.admits === undefined || this.admits(call) ? undefined : new ClientClosedError();
  }

  find(key: unknown): WaitQueue | undefined {
    this.reservations.get(key)?.enqueue();
    return this.queues.get(key);
  }

  /** Tells this client's waiters of a change that it made itself, in case no message does. */
  echo(source: { readonly channels: readonly string[] }): void {
    if (this.listening > 0) for (const channel of source.channels) this.messages.echo(channel);
  }

  /** From now on only these calls may wait or be granted anything. */
  restrictTo(admits: (call: Call) => boolean): void {
    this.admits = admits;
    this.shutOut((call) => !admits(call));
  }

  /** Ends these waits, because the client is shutting down. */
  shutOut(matches: (call: Call) => boolean): void {
    const error = new ClientClosedError();
    for (const reservation of this.reservations) reservation.enqueue();
    for (const queue of this.queues) queue.failWhere(matches, error);
  }
}
