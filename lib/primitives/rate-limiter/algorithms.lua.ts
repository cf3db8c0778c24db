/**
 * Both algorithms define the same functions, in microseconds. They need `CLOCK` and `EXTEND`.
 *
 *   load(key, rate, per, burst)   the state of one limiter, with `free` permits
 *   wait_for(state, permits)      how long until that many more could have been granted
 *   save(state)                   records `state.taken`
 *   stamp(state)                  a time that stands for the latest grant
 *   refund(state, permits, time)  takes back that much of the grant with this stamp
 */

/**
 * A sorted set of grants, scored by time. Each member is `<before> <after>`: the running total of
 * permits around that grant, so that counting a window reads two entries however many it has.
 */
export const SLIDING_WINDOW = `
local function totals(entry)
  local before, after = string.match(entry, '^(%d+) (%d+)$')
  return tonumber(before), tonumber(after)
end

local function load(key, rate, per)
  local state = { key = key, rate = rate, per = per, total = 0, stored = 0, taken = 0, time = now_us() }
  local last = redis.call('ZRANGE', key, -1, -1, 'WITHSCORES')
  if last[1] then
    state.total = select(2, totals(last[1]))
    state.time = math.max(now_us(), last[2] + 1)
    state.expired = redis.call('ZCOUNT', key, '-inf', now_us() - per)
    local first = redis.call('ZRANGE', key, state.expired, state.expired)[1]
    state.stored = first and state.total - totals(first) or 0
  end
  state.free = rate - state.stored
  return state
end

-- When the nth permit of the current window was granted.
local function time_of(state, n)
  if n > state.stored then
    return state.time
  end
  local wanted = state.total - state.stored + n
  local low = state.expired
  local high = math.min(low + n, redis.call('ZCARD', state.key)) - 1
  while low < high do
    local middle = math.floor((low + high) / 2)
    if select(2, totals(redis.call('ZRANGE', state.key, middle, middle)[1])) < wanted then
      low = middle + 1
    else
      high = middle
    end
  end
  return tonumber(redis.call('ZRANGE', state.key, low, low, 'WITHSCORES')[2])
end

-- Each permit can be granted one window after the permit that is a whole rate before it.
local function wait_for(state, permits)
  local used = state.stored + state.taken
  local position = used + permits
  if position <= state.rate then
    return 0
  end
  local windows = math.min(math.ceil(permits / state.rate), math.floor((position - 1) / state.rate))
  local n = position - windows * state.rate
  state.times = state.times or {}
  state.times[n] = state.times[n] or time_of(state, n)
  return state.times[n] + windows * state.per - now_us()
end

local function save(state)
  local entry = integer(state.total) .. ' ' .. integer(state.total + state.taken)
  redis.call('ZADD', state.key, state.time, entry)
  if (state.expired or 0) > 0 then
    redis.call('ZREMRANGEBYRANK', state.key, 0, math.min(state.expired, 500) - 1)
  end
  extend(state.key, math.ceil((state.time + state.per - now_us()) / 1000) + 1)
end

local function stamp(state)
  return state.time
end

-- Shrinks the grant and lowers the totals of those after it. One that is far back by now stays.
local function refund(state, permits, time)
  local entries = redis.call('ZRANGEBYSCORE', state.key, time, '+inf', 'WITHSCORES', 'LIMIT', 0, 250)
  if tonumber(entries[2] or 0) ~= time or #entries == 2 * 250 then
    return
  end
  for i = 1, #entries, 2 do
    local before, after = totals(entries[i])
    before, after = i == 1 and before or before - permits, after - permits
    if after > before then
      redis.call('ZADD', state.key, entries[i + 1], integer(before) .. ' ' .. integer(after))
    end
    redis.call('ZREM', state.key, entries[i])
  end
end`;

/**
 * GCRA as one string, `<time> <debt> <interval>`. Debt is counted in permits rather than as an
 * arrival time, so that it keeps its meaning when a deploy changes the rate.
 */
export const GCRA = `
local function load(key, rate, per, burst)
  local state = { key = key, interval = per / rate, burst = burst, debt = 0, taken = 0 }
  local time, debt, interval = string.match(redis.call('GET', key) or '', '^(%S+) (%S+) (%S+)$')
  -- After a change of rate, stored debt is paid off at the faster of the two, as its key's TTL assumes.
  state.pace = math.min(state.interval, tonumber(interval or state.interval))
  if time then
    state.debt = math.max(0, debt - math.max(0, now_us() - time) / state.pace)
  end
  state.free = math.floor(burst - state.debt)
  return state
end

local function wait_for(state, permits)
  local excess = math.max(0, state.debt + state.taken + permits - state.burst)
  local stored = state.taken > 0 and 0 or math.min(excess, state.debt)
  return stored * state.pace + (excess - stored) * state.interval
end

local function save(state)
  local debt = state.debt + state.taken
  local text = string.format('%.0f %.17g %.17g', now_us(), debt, state.interval)
  redis.call('SET', state.key, text, 'PX', integer(math.min(2 ^ 52, math.ceil(debt * state.interval / 1000) + 1)))
end

-- When all the debt so far will be paid off.
local function stamp(state)
  return math.min(2 ^ 52, now_us() + (state.debt + state.taken) * state.pace)
end

-- What time may have paid off since is not given back a second time.
local function refund(state, permits, time)
  local unpaid = math.max(0, math.min(permits, (time - now_us()) / state.pace))
  state.debt = math.max(0, state.debt - unpaid)
  save(state)
end`;
