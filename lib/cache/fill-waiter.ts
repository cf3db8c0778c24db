import { ignore, now } from '../core/clock.js';
import type { Holds } from '../core/holds/holds.js';
import { ActiveLease } from '../core/holds/lease.js';
import { take } from '../core/holds/take.js';
import { Busy, type Grant } from '../core/waiting/answers.js';
import type { Call } from '../core/waiting/call.js';
import { Waiter } from '../core/waiting/waiter.js';
import { escapesClearing } from './clearing.js';
import { MISS } from './codec.js';
import { Fill } from './fill.js';
import type { Lookup } from './lookup.js';
import type { CacheSettings } from './settings.js';
import { type CacheStore, FILLING, type FillResource, WRITING } from './store.js';
import { basisOf, stamp } from './tags.js';

/** Short, because every reader waits this long when a loader dies. It is renewed while the loader runs. */
const MAX_FILL_LEASE = 3000;
/** After so many loads by others have come to nothing, the key is changing faster than it loads. */
const MAX_FILLS_AWAITED = 2;
/** No message tells an entry's readers that a tag has changed. */
const TAG_POLL_INTERVAL = 50;

/** The parts of one cache. */
export interface CacheParts<T> {
  readonly holds: Holds;
  readonly store: CacheStore;
  readonly lookup: Lookup;
  readonly settings: CacheSettings<T>;
}

/** The value's text. Else `failed` if the load threw, or `alone` if its result cannot be copied. */
export type Result = { text: string } | 'failed' | 'alone';

/** Tells a reader to take the result of a fetch or a load that began after it had arrived. */
export class Follow extends Busy {
  constructor(readonly result: Promise<Result>) {
    super(0);
  }
}

/** The reader loads, stores the result if it has a fill, and passes it to those who follow. */
export interface Lead {
  readonly fill: Fill | undefined;
  readonly share: (result: Result) => void;
}

export const ALONE: Lead = { fill: undefined, share: ignore };

export type Step<T> = { hit: T } | Lead;

/**
 * A reader of a missing entry. It gets its value from a request or a load that began after it arrived,
 * and never from an earlier one, which may predate a write that it must see.
 */
export class FillWaiter<T> extends Waiter<Step<T>> {
  loadsAlone = false;
  private readonly fillsAwaited = new Set<string>();

  constructor(
    call: Call,
    private readonly cache: CacheParts<T>,
    private readonly resource: FillResource,
    private readonly tags: readonly string[],
  ) {
    super(call);
  }

  get channels(): readonly string[] {
    return this.resource.channels;
  }

  async attempt(): Promise<Grant<Step<T>> | Busy> {
    const { resource, tags } = this;
    const { holds, store, lookup, settings } = this.cache;
    while (!this.loadsAlone) {
      const lastArrival = this.line.tail?.number ?? 0;
      const stamps = tags.length === 0 ? [] : await stamp(store, tags, settings.longestTtl);
      if (stamps === undefined) return this.awaitWriter();
      resource.basis = basisOf(stamps);
      const duration = Math.min(holds.watchdog, MAX_FILL_LEASE);
      const answer = await take(new ActiveLease(holds, resource, 1, duration, true), this);
      if (!(answer instanceof Busy)) {
        const fill = new Fill(resource, answer.value, stamps, escapesClearing(holds, store));
        if (!answer.value.resent) return this.lead(fill);
        // The other copy could put this marker back after a write had voided it.
        await fill.end();
        continue;
      }
      const stored = answer.holder!;
      if (stored === WRITING) return this.awaitWriter();
      if (stored.startsWith(FILLING)) {
        if (now() < this.call.deadline) return this.awaitFill(stored, answer);
        resource.takesOver = true;
        continue;
      }
      const [text] = await lookup.check(stored, tags);
      const hit = settings.values.decode(text);
      if (hit !== MISS) {
        this.dismissFollowers(Promise.resolve({ text: text! }), lastArrival);
        return { value: { hit }, room: 1 };
      }
      resource.unusable = stored;
    }
    return { value: ALONE, room: 1 };
  }

  override discard(step: Step<T>): void {
    if ('hit' in step) return;
    step.share('failed');
    void step.fill?.end();
  }

  /** Most writes are soon over, and then one load serves everyone. A slow or dead writer must not stall reads. */
  private awaitWriter(): Grant<Lead> | Busy {
    const patience = this.call.startedAt + this.cache.store.patience - now();
    return patience > 0 ? this.retryIn(patience) : this.lead(undefined);
  }

  private awaitFill(marker: string, { retryIn }: Busy): Grant<Lead> | Busy {
    // A takeover only adds to the marker.
    this.fillsAwaited.add(marker.split(' ', 3).join(' '));
    return this.fillsAwaited.size > MAX_FILLS_AWAITED ? this.lead(undefined) : this.retryIn(retryIn);
  }

  private retryIn(millis: number): Busy {
    return new Busy(this.tags.length === 0 ? millis : Math.min(millis, TAG_POLL_INTERVAL));
  }

  /** The load has yet to begin, so it can serve everyone who is in line now. */
  private lead(fill: Fill | undefined): Grant<Lead> {
    let share: Lead['share'] = ignore;
    this.dismissFollowers(new Promise((resolve) => (share = resolve)), Infinity);
    return { value: { fill, share }, room: 1 };
  }

  private dismissFollowers(result: Promise<Result>, lastArrival: number): void {
    const follow = new Follow(result);
    for (const waiter of this.line.back())
      if (waiter !== this && waiter.number <= lastArrival) this.line.refuse(waiter, follow);
  }
}
