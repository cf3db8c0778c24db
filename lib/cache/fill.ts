import { createHash } from 'node:crypto';
import { ignore, now } from '../core/clock.js';
import { abandon, Lease, type Tenure, type Terms } from '../core/holds/lease.js';
import type { Request } from '../core/redis/request.js';
import type { Runtime } from '../core/runtime.js';
import { type Grant, Refusal, type Target } from '../core/waiting/target.js';
import type { Waiter } from '../core/waiting/waiter.js';
import type { LockKeys } from '../primitives/lock/keys.js';
import { endFill, type Lookup, lookUpOrFill, renewFill } from './cache.lua.js';
import { type Codec, decodeEntry, MARKER, MISS } from './codec.js';

/** Short, because every reader waits this long when a loader dies. It is renewed while the loader runs. */
const MAX_FILL_LEASE = 3000;
/** Most writes are over by then, and one load serves everyone. A slow or dead writer must not stall reads. */
const WAIT_FOR_WRITER = 250;

/** The right to store one loaded value. Any write or eviction voids it. */
export class Fill implements Tenure {
  readonly id: string;
  lease: Lease | undefined;
  isOpen = true;
  private text = '';
  private ttl = 0;

  constructor(
    private readonly runtime: Runtime,
    readonly key: string,
    private readonly tag: string,
  ) {
    this.id = `${MARKER}fill ${runtime.identity.next()}`;
  }

  /** Never rejects: a value that could not be stored is only a later miss. */
  end(text?: string, ttl = 0): Promise<void> {
    if (text !== undefined && ttl === 0) this.dismissWaiters();
    this.isOpen = false;
    this.text = text ?? '';
    this.ttl = ttl;
    const ended = this.lease!.release().catch(ignore);
    // Only the first copy carries the value. A retry after a failure just clears the marker.
    this.text = '';
    this.ttl = 0;
    return ended;
  }

  renew(duration: number): Request<number> {
    return this.runtime.transport.submit(renewFill, [this.key], [this.id, duration]);
  }

  release(): Request<number> {
    return this.runtime.transport.submit(endFill, [this.key], [this.id, this.text, this.ttl, this.tag]);
  }

  /** A late marker only makes readers wait out its short lease. */
  revoke(): Promise<void> {
    return Promise.resolve();
  }

  released(): void {
    this.runtime.lines.find(this.key)?.wakeUnlessListening();
  }

  private dismissWaiters(): void {
    const target = this.runtime.lines.find(this.key)?.target;
    if (target instanceof FillTarget) target.uncacheableAt = now();
  }
}

/** What a reader does next: return the value, load and fill, or load without caching. */
export type Step<T> = { hit: T } | { fill: Fill } | { bypass: true };

const BYPASS: Grant<{ bypass: true }> = { value: { bypass: true }, room: Infinity };

/**
 * The readers of one missing entry. Each gets its value from Redis by a request sent after it
 * arrived, never from another caller's load, which may predate a write that it must see.
 */
export class FillTarget<T> implements Target<Codec<T>, Step<T>> {
  readonly channels: string[];
  /** When a load last gave a value that is not cached. Those who waited for it must not now load one by one. */
  uncacheableAt = -Infinity;
  private readonly terms: Terms;

  constructor(
    private readonly runtime: Runtime,
    private readonly entry: string,
    private readonly writers: LockKeys,
  ) {
    this.channels = writers.channels;
    this.terms = { duration: Math.min(runtime.watchdog.duration, MAX_FILL_LEASE), renewed: true };
  }

  async attempt({ call, want: codec }: Waiter<Codec<T>, Step<T>>): Promise<Grant<Step<T>> | Refusal> {
    if (call.startedAt < this.uncacheableAt) return BYPASS;
    for (let unreadable = ''; ;) {
      const fill = new Fill(this.runtime, this.entry, this.writers.tag);
      const lookup = await this.lookUp(fill, unreadable);
      switch (lookup?.[0]) {
        case undefined:
          continue;
        case 'granted':
          return { value: { fill }, room: 1 };
        case 'filling':
          return new Refusal(lookup[1]);
        case 'writing': {
          const patience = call.startedAt + WAIT_FOR_WRITER - now();
          return patience > 0 ? new Refusal(patience) : BYPASS;
        }
        case 'value': {
          const hit = decodeEntry(codec, lookup[1]);
          if (hit !== MISS) return { value: { hit }, room: Infinity };
          // Bytes that are not UTF-8 do not survive the trip, so their digest would never match.
          unreadable = lookup[1].includes('\uFFFD')
            ? '*'
            : createHash('sha1').update(lookup[1]).digest('hex');
        }
      }
    }
  }

  discard(step: Step<T>): void {
    if ('fill' in step) void step.fill.end();
  }

  /** Undefined if it has to be tried again with a new fill. */
  private async lookUp(fill: Fill, unreadable: string): Promise<Lookup | undefined> {
    const { runtime, entry, terms } = this;
    const request = runtime.transport.submit(
      lookUpOrFill,
      [entry, this.writers.main],
      [fill.id, terms.duration, unreadable],
    );
    try {
      const lookup = await request.reply;
      if (lookup[0] !== 'granted') return lookup;
      if (request.sends > 1) {
        // The other copy could put this marker back after a write had voided it.
        await fill.release().reply;
        return undefined;
      }
      fill.lease = new Lease(runtime, entry, fill, terms, request.sentAt, false);
      fill.lease.start();
      return lookup;
    } catch (error) {
      if (request.sends > 0) void abandon(runtime, fill, terms.duration, false);
      throw error;
    }
  }
}
