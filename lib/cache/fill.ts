import { createHash } from 'node:crypto';
import { ignore, now } from '../core/clock.js';
import { startCall } from '../core/holds/acquisition.js';
import type { Holds } from '../core/holds/holds.js';
import { attemptLease } from '../core/holds/lease-waiter.js';
import { ActiveLease } from '../core/holds/lease.js';
import { Busy, type Call, type Grant } from '../core/waiting/call.js';
import { Waiter } from '../core/waiting/waiter.js';
import type { CacheParts, Found, Query } from './lookup.js';
import type { CacheSettings } from './settings.js';
import { ANY_READER, type CacheStore, type LockableFill, WRITING } from './store.js';
import { tagDigestOf, ensureTagTokens, type TagTokens } from './tags.js';

/** Short, because every reader waits this long when a loader dies. It is renewed while the loader runs. */
const FILL_LEASE = 3000;
/** Thousands of short leases would run out while they are being taken. A takeover still ends any wait for them. */
const LARGE_BATCH = { keys: 100, lease: 30_000 };

/** A load whose result may be stored. */
export class Fill {
  isOpen = true;

  constructor(
    readonly lockable: LockableFill,
    private readonly lease: ActiveLease,
    readonly tokens: TagTokens,
    private readonly mayStore: Promise<boolean>,
  ) {}

  /**
   * Resolves to whether it stored, and never rejects: that costs only a miss.
   *
   * @param result With a `life` of 0 it empties the entry. Without a result, an entry that was kept stays.
   */
  async end(result?: { stored: string; life: number }): Promise<boolean> {
    const { lockable, lease } = this;
    if (!this.isOpen) return false;
    this.isOpen = false;
    const stores = result !== undefined && result.life > 0 && (await this.mayStore);
    lockable.value = result && (stores ? { text: result.stored, ttl: result.life } : { text: '', ttl: 0 });
    const ended = lease.release().then(
      () => stores,
      () => false,
    );
    // Only the first release carries the value. A retry after a failure just clears the marker.
    lockable.value = undefined;
    return ended;
  }
}

/**
 * Asks for the right to store a load.
 *
 * @param mayStore Called once the marker is in place. See `checkNotClearing`.
 */
export async function takeFill(
  holds: Holds,
  waiter: Waiter,
  lockable: LockableFill,
  tokens: TagTokens,
  mayStore: () => Promise<boolean>,
  lease = FILL_LEASE,
): Promise<Fill | Busy> {
  lockable.tagDigest = tagDigestOf(tokens);
  const terms = { lockable, permits: 1, duration: Math.min(holds.watchdog, lease), renewed: true };
  for (;;) {
    const answer = await attemptLease(new ActiveLease(holds, terms), waiter);
    if (answer instanceof Busy) return answer;
    const fill = new Fill(lockable, answer.value, tokens, mayStore());
    if (!answer.value.resent) return fill;
    // The script was resent, and a late duplicate could restore this marker after a write had removed it.
    await fill.end();
  }
}

class FillAttempt extends Waiter<Fill> {
  readonly channels = [];

  constructor(
    call: Call,
    private readonly take: (waiter: Waiter) => Promise<Fill | Busy>,
  ) {
    super(call);
  }

  async attempt(): Promise<Grant<Fill> | Busy> {
    const answer = await this.take(this);
    return answer instanceof Fill ? { value: answer, room: 1 } : answer;
  }

  override discard(fill: Fill): void {
    void fill.end();
  }
}

/** Asks for many fills at once, and waits for none. If one request fails, it gives the others back. */
export async function tryFills(
  { name, holds, store, settings }: CacheParts,
  lockables: readonly LockableFill[],
  tags: readonly string[],
): Promise<(Fill | Busy)[]> {
  const tokens = await ensureTagTokens(store, tags, settings.expectedLife);
  if (tokens === undefined) return lockables.map(() => new Busy(0, WRITING));
  const call = Object.assign(startCall(holds.queues, 'lock', name, {}, 0), { internal: true });
  // One check for a running `clear()` covers all the fills, if it is sent after the last marker is in place.
  let resolveMayStore: (mayStore: Promise<boolean>) => void = ignore;
  const mayStore = new Promise<boolean>((resolve) => (resolveMayStore = resolve));
  const lease = lockables.length > LARGE_BATCH.keys ? LARGE_BATCH.lease : undefined;
  const outcomes = await Promise.allSettled(
    lockables.map(async (lockable) => {
      const attempt = new FillAttempt(call, (self) =>
        takeFill(holds, self, lockable, tokens, () => mayStore, lease),
      );
      return holds.queues.wait(lockable.queue, attempt);
    }),
  );
  const answers = outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? [outcome.value] : []));
  const fills = answers.filter((each) => each instanceof Fill);
  const failure = outcomes.find((outcome) => outcome.status === 'rejected');
  if (failure) {
    for (const fill of fills) void fill.end();
    throw failure.reason;
  }
  if (fills.length > 0) resolveMayStore(checkNotClearing(holds, store));
  return answers;
}

/** Tells a fill what to do with what the reader found: keep an entry that may yet be served, or else replace it. */
export function keepOrReplace(found: Found, { isTimed }: CacheSettings): Partial<LockableFill> {
  const kept = isTimed && found.text === null ? found.parsed?.metadata.id : undefined;
  return { kept, unusable: kept === undefined ? (found.stored ?? undefined) : undefined };
}

export function readerKindOf({ caller }: Query, { version }: CacheSettings): string {
  if (caller === undefined && version === undefined) return ANY_READER;
  const who = JSON.stringify([version, caller?.method, caller?.cuts]);
  return createHash('sha1').update(who).digest('base64url');
}

/**
 * Whether no `clear()` prevents a fill or a put, whose marker is in place, from storing. A clear takes its lock
 * and then scans, so either this sees the lock or the scan sees the marker. The check runs during the load, and is
 * false if answered so late that a crashed clear's lock could have expired. Never rejects.
 */
export function checkNotClearing(holds: Holds, store: CacheStore): Promise<boolean> {
  const deadline = now() + holds.watchdog / 2;
  return store.isBeingCleared().then(
    (isBeingCleared) => !isBeingCleared && now() < deadline,
    () => false,
  );
}
