// A transaction that reads from a snapshot misses whatever a lock's holder commits after its first read. To refuse
// exactly those transactions, every holder notes in Redis when it had the lock.
import { ignore, now } from '../../core/clock.js';
import type { Claim, Tenure } from '../../core/holds/claim.js';
import { type ScopedCall, unitsIn } from '../../core/holds/scope.js';
import type { Keys } from '../../core/keys.js';
import { Script } from '../../core/redis/script.js';
import { CLOCK } from '../../core/redis/shared.lua.js';
import type { Transport } from '../../core/redis/transport.js';
import type { Transaction } from '../../transactions/transaction.js';

/** How long the end of a hold is remembered. A snapshot that is older cannot be vouched for. */
const MEMORY = 600_000;
/** How long the entry of a holder that never leaves is kept. */
const ENTRY_LIFE = 86_400_000;
const MAX_READINGS = 3;

/** When one lock was last held. */
export interface LockHistory {
  /** Notes the holder, unless its id is empty. Resolves to the microseconds since the one before it left, or -1. */
  enter(id: string): Promise<number>;
  /** @param hasRun False leaves the time of the holder before it. */
  leave(id: string, hasRun: boolean): Promise<unknown>;
}

/** The key holds `<id of the holder, if any> <when the one before it left, in microseconds, or 0>`. */
const READ_HISTORY = `
local function read_history(history)
  local holder, left_at = string.match(redis.call('GET', history) or ' 0', '^(.*) (%d+)$')
  return holder, tonumber(left_at)
end`;

/** A repeat finds its own id and replies the same. One that runs late can only make others seem more recent. */
const enter = new Script<number, [history: string], [id: string]>({
  name: 'history.enter',
  keys: ['history'],
  args: ['id'],
  uses: [CLOCK, READ_HISTORY],
  body: `
  local holder, left_at = read_history(history)
  if holder ~= id then
    if holder ~= '' then
      -- It crashed or lost the lock, and may have committed until now.
      left_at = now_us()
    end
    redis.call('SET', history, id .. ' ' .. integer(left_at), 'PX', id == '' and ${MEMORY} or ${ENTRY_LIFE})
  end
  return left_at == 0 and -1 or math.max(0, now_us() - left_at)`,
});

const leave = new Script<number, [history: string], [id: string, hasRun: number]>({
  name: 'history.leave',
  keys: ['history'],
  args: ['id', 'has_run'],
  uses: [CLOCK, READ_HISTORY],
  body: `
  local holder, left_at = read_history(history)
  if holder == id or holder == '' then
    redis.call('SET', history, ' ' .. integer(has_run == '1' and now_us() or left_at), 'PX', ${MEMORY})
  end
  return 1`,
});

export function redisHistory(transport: Transport, keys: Keys, name: string): LockHistory {
  const key = keys.own('history', keys.main(name));
  return {
    enter: (id) => transport.run(enter, [key], [id]),
    leave: (id, hasRun) => transport.run(leave, [key], [id, hasRun ? 1 : 0]),
  };
}

class RecordedTenure implements Tenure {
  hasRun = true;
  private readonly startedAt = now();
  private committedAt = -Infinity;
  private id: string;

  /** A reader changes nothing, so it only looks. */
  constructor(
    private readonly history: LockHistory,
    { exclusive, client }: Claim,
  ) {
    this.id = exclusive ? client.identity.next() : '';
    if (exclusive) history.enter(this.id).catch(ignore);
  }

  async hadOtherSince(time: number, wasChecked: boolean): Promise<boolean> {
    // Transactions under one holder are strangers to each other too.
    if (this.committedAt > time) return true;
    if (wasChecked || this.startedAt < time) return false;
    // Redis measures the time since at some moment between the request and its reply. If that leaves it open
    // which came first, a quicker round trip may settle it.
    for (let reading = 0; reading < MAX_READINGS; reading++) {
      const sentAt = now();
      const since = (await this.history.enter(this.id)) / 1000;
      if (since < 0) return now() - time > MEMORY;
      if (now() - since <= time) return false;
      if (sentAt - since > time) break;
    }
    return true;
  }

  noteCommit(): void {
    this.committedAt = now();
  }

  end(): void {
    this.history.leave(this.id, this.hasRun).catch(ignore);
    // Readers inside it may outlast it.
    this.id = '';
  }
}

/** Notes the new holder of each name, and rejects if a transaction around the call has missed an earlier one. */
export function enterHistory(
  claims: readonly Claim[],
  { scope, inUnit }: ScopedCall,
  historyOf: (name: string) => LockHistory,
): Promise<unknown> | undefined {
  const started = claims
    .filter(({ parent, tenure }) => parent === undefined && tenure === undefined)
    .map((claim) => (claim.tenure = new RecordedTenure(historyOf(claim.resource.name), claim)));
  if (!inUnit) return undefined;
  // A transaction that is suspended for a new one of the same database runs none of the method's statements.
  const transactions = unitsIn(scope).filter(({ isTransaction }) => isTransaction) as Transaction[];
  const innermost = new Map(transactions.reverse().map((each) => [each.database, each]));
  return Promise.all([...innermost.values()].map((each) => each.checkSnapshot(claims))).catch(
    (error: unknown) => {
      for (const tenure of started) tenure.hasRun = false;
      throw error;
    },
  );
}
