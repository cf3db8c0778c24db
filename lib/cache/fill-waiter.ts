import { ignore, now } from '../core/clock.js';
import { Busy, type Call, type Grant } from '../core/waiting/call.js';
import { Waiter } from '../core/waiting/waiter.js';
import { checkNotClearing, Fill, keepOrReplace, takeFill } from './fill.js';
import { MISS } from './codec.js';
import type { CacheParts, Query } from './lookup.js';
import { FILLING, isWriteOrOtherLoad, type LockableFill } from './store.js';
import { ensureTagTokens } from './tags.js';

/** No message tells an entry's readers that a tag has changed. */
const TAG_POLL_INTERVAL = 50;

export interface Failure {
  readonly error: unknown;
}

/** A load's outcome: the value's text, its error, `alone` if it cannot be shared, or `dropped` if it never ran. */
export type LoadResult = { text: string } | Failure | 'alone' | 'dropped';

/** Ends a reader's wait with the shared result of a read or a load that began after the reader arrived. */
export class Follow extends Busy {
  constructor(readonly result: Promise<LoadResult>) {
    super(0);
  }
}

/** This reader runs the load, stores the result if it has a fill, and shares it with the readers that follow it. */
export interface Lead {
  readonly fill: Fill | undefined;
  readonly share: (result: LoadResult) => void;
}

/** Loads without storing or sharing the result. */
export const ALONE: Lead = { fill: undefined, share: ignore };

/** What a reader does after a miss: return a value that has turned up, or run the load. */
export type NextStep<T> = { hit: T } | Lead;

/** What one reader has waited for so far. */
export interface WaitHistory {
  /** The fills that it has waited for, except those that it knows to have thrown. */
  readonly fills: Set<string>;
  /** A load of this client that it waited for has thrown. */
  failure?: Failure;
}

/**
 * A reader of a missing entry. It gets its value from a request or a load that began after it arrived,
 * and never from an earlier one, which may predate a write that it must see.
 */
export class FillWaiter<T = unknown> extends Waiter<NextStep<T>> {
  loadsAlone = false;

  constructor(
    call: Call,
    private readonly cache: CacheParts<T>,
    private readonly lockable: LockableFill,
    private readonly query: Query,
    readonly waits: WaitHistory,
  ) {
    super(call);
  }

  get channels(): readonly string[] {
    return this.lockable.channels;
  }

  async attempt(): Promise<Grant<NextStep<T>> | Busy> {
    const { lockable, query } = this;
    const { holds, store, lookup, settings } = this.cache;
    while (!this.loadsAlone) {
      const lastArrival = this.queue.tail?.number ?? 0;
      const tokens =
        query.tags.length === 0 ? [] : await ensureTagTokens(store, query.tags, settings.expectedLife);
      if (tokens === undefined) return this.awaitWriter();
      const answer = await takeFill(holds, this, lockable, tokens, () => checkNotClearing(holds, store));
      if (answer instanceof Fill) return this.lead(answer);
      const stored = answer.holder!;
      if (isWriteOrOtherLoad(stored, lockable.readerKind)) return this.awaitWriter();
      if (stored.startsWith(FILLING)) {
        if (now() < this.call.deadline) return this.awaitFill(stored, answer);
        lockable.takesOver = 'now';
        continue;
      }
      const found = await lookup.check(query, [stored, answer.retryIn]);
      const hit = settings.values.decode(found.text);
      if (hit !== MISS) {
        this.shareWithWaiters(Promise.resolve({ text: found.text! }), lastArrival);
        return { value: { hit }, room: 1 };
      }
      Object.assign(lockable, keepOrReplace(found, settings));
    }
    return { value: ALONE, room: 1 };
  }

  override discard(step: NextStep<T>): void {
    if ('hit' in step) return;
    step.share('dropped');
    void step.fill?.end();
  }

  /**
   * Most writes are soon over, and then one load serves everyone. A slow or dead writer must not stall reads,
   * and nor must the load of another method or version.
   */
  private awaitWriter(): Grant<Lead> | Busy {
    const left = this.call.startedAt + this.cache.store.maxWaitForWriter - now();
    return left > 0 ? this.retryIn(left) : this.lead(undefined);
  }

  /** Waits for one other load at most. A second means that the key fails, or changes faster than it loads. */
  private awaitFill(marker: string, { retryIn }: Busy): Grant<Lead> | Busy {
    // A takeover only adds to the marker.
    const fills = this.waits.fills.add(marker.split(' ', 3).join(' '));
    return fills.size > 1 ? this.lead(undefined) : this.retryIn(retryIn);
  }

  private retryIn(millis: number): Busy {
    return new Busy(this.query.tags.length === 0 ? millis : Math.min(millis, TAG_POLL_INTERVAL));
  }

  /** The load has yet to begin, so it can serve everyone who is in the wait queue now. */
  private lead(fill: Fill | undefined): Grant<Lead> {
    // Only the first waiter queries Redis, but the others have waited for the same fills.
    for (const { waits } of this.queue.back() as FillWaiter<T>[])
      for (const other of this.waits.fills) waits.fills.add(other);
    let share: Lead['share'] = ignore;
    this.shareWithWaiters(new Promise((resolve) => (share = resolve)), Infinity);
    return { value: { fill, share }, room: 1 };
  }

  private shareWithWaiters(result: Promise<LoadResult>, lastArrival: number): void {
    const follow = new Follow(result);
    for (const waiter of this.queue.back())
      if (waiter !== this && waiter.number <= lastArrival) this.queue.refuse(waiter, follow);
  }
}
