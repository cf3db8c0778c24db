import { Script } from '../../core/redis/script.js';
import { CLOCK } from '../../core/redis/shared.lua.js';
import { HISTORY_LIFE } from './stored-lock.js';

/** How long the entry of a holder that never leaves is kept. */
const ENTRY_LIFE = 86_400_000;

/** The key holds `<id of the holder, if any> <when the one before it left, in microseconds, or 0>`. */
const READ_HISTORY = `
local function read_history(history)
  local holder, left_at = string.match(redis.call('GET', history) or ' 0', '^(.*) (%d+)$')
  return holder, tonumber(left_at)
end`;

/** A repeat finds its own id and replies the same. One that runs late can only make others seem more recent. */
export const enterHistory = new Script<number, [history: string], [id: string]>({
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
    redis.call('SET', history, id .. ' ' .. integer(left_at), 'PX', id == '' and ${HISTORY_LIFE} or ${ENTRY_LIFE})
  end
  return left_at == 0 and -1 or math.max(0, now_us() - left_at)`,
});

export const leaveHistory = new Script<number, [history: string], [id: string, hasRun: number]>({
  name: 'history.leave',
  keys: ['history'],
  args: ['id', 'has_run'],
  uses: [CLOCK, READ_HISTORY],
  body: `
  local holder, left_at = read_history(history)
  if holder == id or holder == '' then
    redis.call('SET', history, ' ' .. integer(has_run == '1' and now_us() or left_at), 'PX', ${HISTORY_LIFE})
  end
  return 1`,
});
