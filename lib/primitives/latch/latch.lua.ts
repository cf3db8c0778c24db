import { script } from '../../core/redis/script.js';
import { ANNOUNCE, CLOCK, READ_COUNTER } from '../../core/redis/shared.lua.js';
import { OURS } from './store.js';

/**
 * The latch is Java's: a string with the count, absent when open. `opening` is ours. It changes each
 * time the latch is seen to open, which tells a waiter of an opening that was over before it looked.
 */
const OPENING = `${CLOCK}${ANNOUNCE}${READ_COUNTER}
local function note_opening(opening, channel, message)
  local last = tonumber(redis.call('GET', opening) or 0)
  redis.call('SET', opening, integer(math.max(last + 1, now_us())), 'PX', 60000)
  announce(opening, '${OURS}')
  announce(channel, message)
end

local function open(latch, opening, channel)
  redis.call('DEL', latch)
  note_opening(opening, channel, '0')
end`;

type Keys = [latch: string, opening: string];

export const setCount = script<number, Keys, [count: number, channel: string]>({
  name: 'latch.set',
  keys: ['latch', 'opening'],
  args: ['count', 'channel'],
  uses: [OPENING],
  deduplicated: true,
  // A count that a failover loses would open the latch early.
  needsReplicas: (set) => set === 1,
  body: `
  if (read_counter(latch) or 0) > 0 then
    return 0
  elseif count ~= '0' then
    -- Java may have opened it, and notes nothing.
    note_opening(opening, channel, '1')
    redis.call('SET', latch, count)
  end
  return 1`,
});

export const countDown = script<number, Keys, [channel: string]>({
  name: 'latch.countDown',
  keys: ['latch', 'opening'],
  args: ['channel'],
  uses: [OPENING],
  deduplicated: true,
  releases: true,
  body: `
  if read_counter(latch) and redis.call('DECR', latch) <= 0 then
    open(latch, opening, channel)
  end
  return 1`,
});

export const deleteLatch = script<number, Keys, [channel: string]>({
  name: 'latch.delete',
  keys: ['latch', 'opening'],
  args: ['channel'],
  uses: [OPENING],
  deduplicated: true,
  body: `
  if not read_counter(latch) then
    return 0
  end
  open(latch, opening, channel)
  return 1`,
});

export const readLatch = script<[count: number, opening: string], Keys, []>({
  name: 'latch.read',
  keys: ['latch', 'opening'],
  args: [],
  uses: [READ_COUNTER],
  body: `
  return { math.max(0, read_counter(latch) or 0), redis.call('GET', opening) or '' }`,
});
