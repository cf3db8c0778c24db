/**
 * The lock is a hash in Java's layout: `mode`, and `<id>:write` or `<id>` for each holder.
 * A hash without `mode` is Java's plain lock, and a string is a hand-written one. Both count as held.
 */

export const HAS_FIELD = `
local function has_field(lock, field)
  local found = redis.pcall('HEXISTS', lock, field)
  if type(found) == 'table' and not string.find(found.err, 'WRONGTYPE') then
    error(found.err, 0)
  end
  return found == 1
end`;

export const MODE_OF = `
local function mode_of(lock)
  local kind = redis.call('TYPE', lock).ok
  if kind == 'none' then
    return 'free'
  elseif kind == 'string' then
    return 'string'
  elseif kind ~= 'hash' then
    error('WRONGTYPE it is a ' .. kind .. ', not a lock', 0)
  end
  return redis.call('HGET', lock, 'mode') == 'read' and 'read' or 'write'
end`;

/** The refusal for a held lock: when it expires, and one of its holders. */
export const HELD_BY = `
local function held_by(lock, mode)
  local holder = '?'
  if mode ~= 'string' then
    local fields = redis.call('HRANDFIELD', lock, 2)
    holder = fields[1] == 'mode' and fields[2] or fields[1]
  end
  local ttl = redis.call('PTTL', lock)
  return { ttl < 0 and -1 or ttl + 1, holder }
end`;

/**
 * Wakes waiters of both Java families; on the read/write channel, 1 wakes all readers.
 * Ours listen on both channels, so unequal audiences mean that a Java client is waiting.
 * The first in the queue of Java's fair lock has a channel of its own. Java shares no prefixed name.
 * After a push to the first writer the message is written with two digits. Java reads the same number, and our
 * blocked writers know that it calls for nothing.
 */
export const WAKE = `
local function wake(tag, read_write_message, has_pushed)
  local plain = announce(prefix .. 'redisson_lock__channel:' .. tag, has_pushed and '00' or '0')
  read_write_message = has_pushed and '01' or read_write_message
  local has_strangers = plain ~= announce(prefix .. 'redisson_rwlock:' .. tag, read_write_message)
  local first = prefix == '' and redis.pcall('LINDEX', 'redisson_lock_queue:' .. tag, '0')
  if type(first) == 'string' and announce('redisson_lock__channel:' .. tag .. ':' .. first, '0') > 0 then
    return true
  end
  return has_strangers
end`;
