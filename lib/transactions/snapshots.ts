// A transaction that reads from a snapshot misses whatever a lock's holder commits after its first read. To refuse
// exactly those transactions, each lock keeps a history in Redis: when its last holder left.
import { now } from '../core/clock.js';
import type { HeldName } from '../core/holds/held-name.js';
import { sharedByBuilds } from '../core/shared-by-builds.js';

/** Whether this process follows a database whose transactions can read from a snapshot. If not, it keeps no history. */
export const snapshots = sharedByBuilds('snapshots', () => ({ arePossible: false }));

/** How long the end of a hold is remembered. An older snapshot is treated as stale. */
export const HISTORY_LIFE = 600_000;
const MAX_READINGS = 3;

/**
 * Whether another holder has had the lock since that time. Also true if that can no longer be told.
 *
 * @param wasChecked Redis was already asked about this lease.
 */
export async function hadOtherHolderSince(
  time: number,
  { lease, lockable }: HeldName,
  wasChecked: boolean,
): Promise<boolean> {
  if (lease.lastWorkEndedAt > time) return true;
  if (wasChecked || lease.receivedAt < time) return false;
  // Redis measures the time since at some moment between the request and its reply. If that leaves it open
  // which came first, a quicker round trip may settle it.
  for (let reading = 0; reading < MAX_READINGS; reading++) {
    const sentAt = now();
    const since = (await lockable.sinceLastHolder!()) / 1000;
    if (since < 0) return now() - time > HISTORY_LIFE;
    if (now() - since <= time) return false;
    if (sentAt - since > time) break;
  }
  return true;
}
