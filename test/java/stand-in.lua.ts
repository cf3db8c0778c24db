// What Java Redisson does in Redis, restated. It shares no code with lib/, so that it can disagree with it.

/** Every script has the keys `key` and `channel`, and replies -1 where Java would throw. */
const script = (body: string) => `
local key, channel = KEYS[1], KEYS[2]
local publish, tag, owner, amount = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local function say(message)
  redis.call(publish, channel, message)
end
local function has(field)
  return redis.call('HEXISTS', key, field) == 1
end
local function hold_key(reader, number)
  return tag .. ':' .. reader .. ':rwlock_timeout:' .. number
end
${body}`;

const ENTER = `
if redis.call('EXISTS', key) == 1 and not has(owner) then
  return 0
end
redis.call('HINCRBY', key, owner, 1)
redis.call('PEXPIRE', key, amount)`;

const LEAVE = `
if not has(owner) then
  return -1
elseif redis.call('HINCRBY', key, owner, -1) > 0 then
  return 0
end
redis.call('DEL', key)`;

export const SCRIPTS = {
  lock: script(`${ENTER}
return 1`),

  unlock: script(`${LEAVE}
say(0)
return 1`),

  fencedLock: script(`${ENTER}
return redis.call('INCR', 'redisson_lock_token:' .. tag)`),

  /** Java's `tryLock()` without arguments, which never queues. */
  fairLock: script(`
if not has(owner) and redis.call('LLEN', 'redisson_lock_queue:' .. tag) > 0 then
  return 0
end${ENTER}
return 1`),

  fairUnlock: script(`${LEAVE}
local head = redis.call('LINDEX', 'redisson_lock_queue:' .. tag, 0)
if head then
  redis.call(publish, channel .. ':' .. head, 0)
end
return 1`),

  readLock: script(`
local mode = redis.call('HGET', key, 'mode')
if mode == 'write' and not has(owner .. ':write') then
  return 0
end
redis.call('HSETNX', key, 'mode', 'read')
local holds = redis.call('HINCRBY', key, owner, 1)
redis.call('SET', hold_key(owner, holds), 1, 'PX', amount)
redis.call('PEXPIRE', key, math.max(redis.call('PTTL', key), tonumber(amount)))
return 1`),

  readUnlock: script(`
if not has(owner) then
  return -1
end
local left = redis.call('HINCRBY', key, owner, -1)
redis.call('DEL', hold_key(owner, left + 1))
if left == 0 then
  redis.call('HDEL', key, owner)
end
local longest = 0
for _, field in ipairs(redis.call('HKEYS', key)) do
  for number = 1, tonumber(redis.call('HGET', key, field)) or 0 do
    longest = math.max(longest, redis.call('PTTL', hold_key(field, number)))
  end
end
if longest > 0 then
  redis.call('PEXPIRE', key, longest)
elseif redis.call('HGET', key, 'mode') ~= 'write' then
  redis.call('DEL', key)
  say(0)
end
return 1`),

  writeLock: script(`
if has('mode') and not has(owner .. ':write') then
  return 0
end
redis.call('HSET', key, 'mode', 'write')
redis.call('HINCRBY', key, owner .. ':write', 1)
redis.call('PEXPIRE', key, math.max(0, redis.call('PTTL', key)) + amount)
return 1`),

  writeUnlock: script(`
local field = owner .. ':write'
if not has(field) then
  return -1
elseif redis.call('HINCRBY', key, field, -1) > 0 then
  return 0
end
redis.call('HDEL', key, field)
if redis.call('HLEN', key) > 1 then
  redis.call('HSET', key, 'mode', 'read')
else
  redis.call('DEL', key)
  say(1)
end
return 1`),

  acquire: script(`
if tonumber(redis.call('GET', key) or 0) < tonumber(amount) then
  return 0
end
redis.call('DECRBY', key, amount)
return 1`),

  release: script(`
say(redis.call('INCRBY', key, amount))
return 1`),

  trySetPermits: script(`
if redis.call('SETNX', key, amount) == 0 then
  return 0
end
say(amount)
return 1`),

  trySetCount: script(`
if redis.call('SETNX', key, amount) == 0 then
  return 0
end
say(1)
return 1`),

  countDown: script(`
local left = redis.call('DECR', key)
if left <= 0 then
  redis.call('DEL', key)
end
if left == 0 then
  say(0)
end
return 1`),

  deleteLatch: script(`
if redis.call('DEL', key) == 0 then
  return 0
end
say(1)
return 1`),

  isOpen: script(`
return tonumber(redis.call('GET', key) or 0) <= 0 and 1 or 0`),
};
