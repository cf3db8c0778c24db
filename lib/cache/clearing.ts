import { now } from '../core/clock.js';
import type { Holds } from '../core/holds/holds.js';
import type { CacheStore } from './store.js';

/**
 * Whether a fill or a put, whose marker is in place, may store. A clear takes its lock and then scans, so
 * either this sees the lock or the scan sees the marker. The question runs beside the load, and an answer
 * so late that a dead clearer's lock could have lapsed meanwhile does not count. Never rejects.
 */
export function escapesClearing(holds: Holds, store: CacheStore): Promise<boolean> {
  const deadline = now() + holds.watchdog / 2;
  return store.isBeingCleared().then(
    (isBeingCleared) => !isBeingCleared && now() < deadline,
    () => false,
  );
}
