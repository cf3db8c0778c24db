import { createHash } from 'node:crypto';
import { ignore, now } from '../core/clock.js';
import type { Holds } from '../core/holds/holds.js';
import { ActiveLease } from '../core/holds/lease.js';
import { take } from '../core/holds/take.js';
import { Busy, type Grant } from '../core/waiting/answers.js';
import type { Call } from '../core/waiting/call.js';
import { Waiter } from '../core/waiting/waiter.js';
import { MARKER, MISS, type Values } from './codec.js';
import { type FillResource, WRITING } from './store.js';

/** Short, because every reader waits this long when a loader dies. It is renewed while the loader runs. */
const MAX_FILL_LEASE = 3000;
/** Most writes are over by then, and one load serves everyone. A slow or dead writer must not stall reads. */
const WAIT_FOR_WRITER = 250;

/** A load whose result may be stored. */
export class Fill {
  isOpen = true;

  constructor(
    readonly resource: FillResource,
    private readonly lease: ActiveLease,
  ) {}

  /** Never rejects: a value that could not be stored is only a later miss. */
  end(value?: FillResource['value']): Promise<void> {
    const { resource, lease } = this;
    // Those who waited for a value that is not cached must not now load one by one.
    if (value?.ttl === 0) {
      for (const waiter of lease.client.lines.find(resource.line)?.back() ?? [])
        (waiter as FillWaiter<unknown>).loadsUncached = true;
    }
    this.isOpen = false;
    resource.value = value;
    const ended = lease.release().catch(ignore);
    // Only the first copy carries the value. A retry after a failure just clears the marker.
    resource.value = undefined;
    return ended;
  }
}

/** What a reader does next: return the value, or load, with a fill or else without caching. */
export type Step<T> = { hit: T } | { fill: Fill | undefined };

const LOAD_UNCACHED = { value: { fill: undefined }, room: Infinity };

/**
 * A reader of a missing entry. It gets its value from Redis by a request sent after it arrived,
 * never from another caller's load, which may predate a write that it must see.
 */
export class FillWaiter<T> extends Waiter<Step<T>> {
  loadsUncached = false;

  constructor(
    call: Call,
    private readonly holds: Holds,
    private readonly resource: FillResource,
    private readonly values: Values<T>,
  ) {
    super(call);
  }

  get channels(): readonly string[] {
    return this.resource.channels;
  }

  async attempt(): Promise<Grant<Step<T>> | Busy> {
    const { holds, resource } = this;
    while (!this.loadsUncached) {
      const duration = Math.min(holds.watchdog, MAX_FILL_LEASE);
      const answer = await take(new ActiveLease(holds, resource, 1, duration, true), this);
      if (!(answer instanceof Busy)) {
        const fill = new Fill(resource, answer.value);
        if (!answer.value.resent) return { value: { fill }, room: 1 };
        // The other copy could put this marker back after a write had voided it.
        await fill.end();
        continue;
      }
      const text = answer.holder!;
      if (text.startsWith(`${MARKER}fill `)) return answer;
      if (text === WRITING) {
        const patience = this.call.startedAt + WAIT_FOR_WRITER - now();
        return patience > 0 ? new Busy(patience) : LOAD_UNCACHED;
      }
      const hit = this.values.decode(text);
      if (hit !== MISS) return { value: { hit }, room: Infinity };
      // Bytes that are not UTF-8 do not survive the trip, so their digest would never match.
      resource.unreadable = text.includes('\uFFFD') ? '*' : createHash('sha1').update(text).digest('hex');
    }
    return LOAD_UNCACHED;
  }

  override discard(step: Step<T>): void {
    if ('fill' in step) void step.fill?.end();
  }
}
