// A lock's history is one key: `<id of the writer, if any> <when the one before it left, in microseconds, or 0>`.
// The script that grants the lock also enters the writer, so no holder can go unrecorded. A writer that is still
// entered but no longer holds the lock counts as having left just now, so a lost request only refuses too much.
import { script } from '../../core/redis/script.js';
import { CLOCK } from '../../core/redis/shared.lua.js';
import { HISTORY_LIFE } from '../../transactions/snapshots.js';
import { HAS_FIELD } from './hash.lua.js';

/** How long the entry of a writer that never leaves is kept. */
const ENTRY_LIFE = 86_400_000;

export const HISTORY = `${CLOCK}${HAS_FIELD}
local function read_history(history)
  local writer, left_at = string.match(redis.call('GET', history) or ' 0', '^(.*) (%d+)$')
  return writer, tonumber(left_at)
end

local function write_history(history, writer, left_at)
  redis.call('SET', history, writer .. ' ' .. integer(left_at), 'PX', writer == '' and ${HISTORY_LIFE} or ${ENTRY_LIFE})
end

local function last_left_at(lock, history)
  local writer, left_at = read_history(history)
  if writer ~= '' and not has_field(lock, writer .. ':write') then
    left_at = now_us()
    write_history(history, '', left_at)
  end
  return left_at
end`;

export const sinceLastHolder = script<number, [lock: string, history: string], []>({
  name: 'history.read',
  keys: ['lock', 'history'],
  args: [],
  uses: [HISTORY],
  body: `
  local left_at = last_left_at(lock, history)
  return left_at == 0 and -1 or math.max(0, now_us() - left_at)`,
});

/**
 * Notes that the writer's work ended `idle` milliseconds ago. The lock is its first key so that it runs before
 * the release. A writer that still holds the lock may have outlived its entry.
 */
export const leaveHistory = script<number, [lock: string, history: string], [id: string, idle: number]>({
  name: 'history.leave',
  keys: ['lock', 'history'],
  args: ['id', 'idle'],
  uses: [HISTORY],
  body: `
  local writer, left_at = read_history(history)
  if writer == id or has_field(lock, id .. ':write') then
    write_history(history, '', math.max(left_at, now_us() - idle * 1000))
  end
  return 1`,
});
