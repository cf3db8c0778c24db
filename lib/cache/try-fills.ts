import { ignore } from '../core/clock.js';
import { startCall } from '../core/holds/acquisition.js';
import { Busy, type Call, type Grant } from '../core/waiting/call.js';
import { Waiter } from '../core/waiting/waiter.js';
import { checkNotClearing, Fill, takeFill } from './fill.js';
import type { CacheParts } from './fill-waiter.js';
import { type LockableFill, WRITING } from './store.js';
import { stamp } from './tags.js';

/** Thousands of short leases would run out while they are being taken. A takeover still ends any wait for them. */
const LARGE_BATCH = { keys: 100, lease: 30_000 };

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
export async function tryFills<T>(
  { name, holds, store, settings }: CacheParts<T>,
  lockables: readonly LockableFill[],
  tags: readonly string[],
): Promise<(Fill | Busy)[]> {
  const stamps = await stamp(store, tags, settings.expectedLife);
  if (stamps === undefined) return lockables.map(() => new Busy(0, WRITING));
  const call = Object.assign(startCall(holds.queues, 'lock', name, {}, 0), { silent: true });
  // One check for a running `clear()` covers all the fills, if it is sent after the last marker is in place.
  let answer: (escapes: Promise<boolean>) => void = ignore;
  const mayStore = new Promise<boolean>((resolve) => (answer = resolve));
  const lease = lockables.length > LARGE_BATCH.keys ? LARGE_BATCH.lease : undefined;
  const outcomes = await Promise.allSettled(
    lockables.map(async (lockable) => {
      const attempt = new FillAttempt(call, (self) =>
        takeFill(holds, self, lockable, stamps, () => mayStore, lease),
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
  if (fills.length > 0) answer(checkNotClearing(holds, store));
  return answers;
}
