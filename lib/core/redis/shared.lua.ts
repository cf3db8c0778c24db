/** Redis's clock, read once for a batch. `integer` exists because `..` rounds to 14 digits. */
export const CLOCK = `
local clock
local function now_us()
  if not clock then
    local time = redis.call('TIME')
    clock = time[1] * 1000000 + time[2]
  end
  return clock
end
local function now_ms()
  return math.floor(now_us() / 1000)
end
local function integer(number)
  return string.format('%.0f', number)
end`;

/**
 * Publishes, and returns the number of listeners. Sharded where a cluster has it, as Java listens so.
 * Waiters also poll, so a refused message must not fail the change that it announces.
 */
export const ANNOUNCE = `
local function announce(channel, message)
  local listeners = clustered and redis.pcall('SPUBLISH', channel, message)
  if type(listeners) ~= 'number' then
    listeners = redis.pcall('PUBLISH', channel, message)
  end
  return type(listeners) == 'number' and listeners or 0
end`;

/** Gives a key at least this long to live. */
export const EXTEND = `
local function extend(key, life)
  if redis.call('PTTL', key) < tonumber(life) then
    redis.call('PEXPIRE', key, life)
  end
end`;

/** The integer in a string key that Java shares, or nil. Anything else there is not ours to change. */
export const READ_COUNTER = `
local function read_counter(key)
  local text = redis.call('GET', key)
  if text and not (#text <= 16 and string.match(text, '^%-?%d+$')) then
    error('WRONGTYPE the key holds a string that is not a count', 0)
  end
  return text and tonumber(text) or nil
end`;
