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
 * With a `send` that only counts a channel's listeners, it gives that answer and wakes nobody.
 */
export const WAKE = `
local function wake(tag, read_write_message, send)
  send = send or announce
  local plain = send(prefix .. 'redisson_lock__channel:' .. tag, '0')
  local has_strangers = plain ~= send(prefix .. 'redisson_rwlock:' .. tag, read_write_message)
  local first = prefix == '' and redis.pcall('LINDEX', 'redisson_lock_queue:' .. tag, 0)
  if type(first) == 'string' and send('redisson_lock__channel:' .. tag .. ':' .. first, '0') > 0 then
    return true
  end
  return has_strangers
end`;
