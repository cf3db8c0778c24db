import { ignore } from '../clock.js';
import { ClientClosedError } from '../errors.js';
import type { Identity } from '../identity.js';
import { Table } from '../table.js';
import type { Busy } from './answers.js';
import type { Call } from './call.js';
import { WaitQueue, type WaitQueueOwner, type Messages, tooManyWaiters } from './wait-queue.js';
import type { Waiter } from './waiter.js';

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
    const { queues } = this;
    let queue = waiter.call.waitTime === 0 ? new WaitQueue('', this, ignore) : queues.get(key);
    if (queue === undefined) {
      queues.set(key, (queue = new WaitQueue(this.identity.next(), this, () => queues.delete(key))));
    } else if (queue.id !== '' && this.waiting >= this.maxWaiters) {
      throw tooManyWaiters(this);
    }
    queue.enter(waiter);
    return waiter.outcome;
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
    for (const queue of this.queues) queue.failWhere(matches, error);
  }
}
