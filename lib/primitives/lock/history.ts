// A transaction that reads from a snapshot misses whatever a lock's holder commits after its first read. To refuse
// exactly those transactions, every holder notes in Redis when it had the lock.
import { ignore, now } from '../../core/clock.js';
import type { HeldName, HistoryEntry } from '../../core/holds/held-name.js';
import type { ScopedCall } from '../../core/holds/scope.js';
import { transactionsIn } from '../../core/holds/transactions.js';
import type { FollowedTransaction } from '../../transactions/followed-transaction.js';
import { HISTORY_LIFE, type StoredLock } from './stored-lock.js';

const MAX_READINGS = 3;

class RedisHistoryEntry implements HistoryEntry {
  hasRun = true;
  private readonly startedAt = now();
  private committedAt = -Infinity;
  private id: string;
  private readonly lock: StoredLock;

  /** A read lock commits nothing, so it reads the history without adding an entry. */
  constructor({ exclusive, client, lockable }: HeldName) {
    this.lock = lockable as StoredLock;
    this.id = exclusive ? client.identity.next() : '';
    if (exclusive) this.lock.enterHistory(this.id).catch(ignore);
  }

  async hadOtherSince(time: number, wasChecked: boolean): Promise<boolean> {
    // Another transaction under this same holder has committed since, which the snapshot misses too.
    if (this.committedAt > time) return true;
    if (wasChecked || this.startedAt < time) return false;
    // Redis measures the time since at some moment between the request and its reply. If that leaves it open
    // which came first, a quicker round trip may settle it.
    for (let reading = 0; reading < MAX_READINGS; reading++) {
      const sentAt = now();
      const since = (await this.lock.enterHistory(this.id)) / 1000;
      if (since < 0) return now() - time > HISTORY_LIFE;
      if (now() - since <= time) return false;
      if (sentAt - since > time) break;
    }
    return true;
  }

  noteCommit(): void {
    this.committedAt = now();
  }

  end(): void {
    this.lock.leaveHistory(this.id, this.hasRun).catch(ignore);
    // Readers inside it may outlast it.
    this.id = '';
  }
}

/** Notes the new holder of each name, and rejects if a transaction around the call has missed an earlier one. */
export function checkSnapshots(
  heldNames: readonly HeldName[],
  { scope, inTransaction }: ScopedCall,
): Promise<unknown> | undefined {
  const started = heldNames
    .filter(({ parent, historyEntry }) => parent === undefined && historyEntry === undefined)
    .map((heldName) => (heldName.historyEntry = new RedisHistoryEntry(heldName)));
  if (!inTransaction) return undefined;
  // A transaction that is suspended for a new one of the same database runs none of the method's statements.
  const transactions = transactionsIn(scope).filter(({ isFollowed }) => isFollowed) as FollowedTransaction[];
  const innermost = new Map(transactions.reverse().map((each) => [each.database, each]));
  return Promise.all([...innermost.values()].map((each) => each.checkSnapshot(heldNames))).catch(
    (error: unknown) => {
      for (const historyEntry of started) historyEntry.hasRun = false;
      throw error;
    },
  );
}
