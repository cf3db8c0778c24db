import { script } from '../../core/redis/script.js';
import { ANNOUNCE } from '../../core/redis/shared.lua.js';
import type { LockState } from './stored-lock.js';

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
 * blocked writers know to ignore it.
 */
export const WAKE = `
local function wake(tag, read_write_message, has_pushed)
  local plain = announce(prefix .. 'redisson_lock__channel:' .. tag, has_pushed and '00' or '0')
  read_write_message = has_pushed and '01' or read_write_message
  local has_java_waiters = plain ~= announce(prefix .. 'redisson_rwlock:' .. tag, read_write_message)
  local first = prefix == '' and redis.pcall('LINDEX', 'redisson_lock_queue:' .. tag, '0')
  if type(first) == 'string' and announce('redisson_lock__channel:' .. tag .. ':' .. first, '0') > 0 then
    return true
  end
  return has_java_waiters
end`;

export const readState = script<LockState, [lock: string], []>({
  name: 'lock.state',
  keys: ['lock'],
  args: [],
  uses: [MODE_OF],
  body: `
  local mode = mode_of(lock)
  local reads = mode == 'read' or (mode == 'write' and redis.call('HLEN', lock) > 2)
  return { mode, redis.call('PTTL', lock), reads and 1 or 0 }`,
});

/** Whether a hash is ours or Java's: the forms of the ids are those that `parseHolder` knows. */
const IS_LOCK = `
local function is_lock(hash)
  local fields = redis.call('HRANDFIELD', hash, 10, 'WITHVALUES')
  local holders = 0
  for i = 1, #fields, 2 do
    local id = string.gsub(fields[i], ':write$', '')
    local is_id = string.find(id, '^[^/]*/%d+/[%w_-]+/%d+/%d+$') or string.find(id, '^%x+%-%x+%-%x+%-%x+%-%x+:%-?%d+$')
    if is_id and string.find(fields[i + 1], '^%d+$') then
      holders = holders + 1
    elseif id ~= 'mode' then
      return false
    end
  end
  return holders > 0
end`;

/** Deletes the lock if its mode fits `side`. A second run would evict the next holder, hence `deduplicated`. */
export const forceUnlock = script<number, [lock: string, readers: string], [side: string, tag: string]>({
  name: 'lock.force',
  keys: ['lock', 'readers'],
  args: ['side', 'tag'],
  uses: [MODE_OF, IS_LOCK, ANNOUNCE, WAKE],
  deduplicated: true,
  body: `
  local mode = mode_of(lock)
  if mode == 'free' or (side ~= 'any' and (side == 'read') ~= (mode == 'read')) then
    return 0
  elseif mode ~= 'string' and not is_lock(lock) then
    error('WRONGTYPE it is a hash, but not a Redisson lock', 0)
  end
  redis.call('UNLINK', lock, readers)
  wake(tag, '1')
  return 1`,
});
