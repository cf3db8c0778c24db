import { isGrant, type TakeReply } from '../../core/holds/lockable.js';
import { script } from '../../core/redis/script.js';
import { ANNOUNCE, CLOCK, EXTEND } from '../../core/redis/shared.lua.js';
import { renewal } from '../renewal.js';
import { HAS_FIELD, HELD_BY, MODE_OF, WAKE } from './hash.lua.js';
import { MAKE_WAY_FOR_JAVA, QUEUE } from './queue.lua.js';

/**
 * Each reader has a field in the lock and, as Java requires, a key whose TTL is its lease.
 * `readers` sorts ours by expiry, so that a release need not look at every other reader.
 */
const READERS = `
local function keep_reader(lock, readers, hold, id, lease)
  extend(lock, lease)
  -- A write that Redis allows when out of memory; after one, it allows the rest.
  redis.call('PEXPIRE', hold, lease)
  redis.call('SET', hold, '1', 'PX', lease)
  redis.call('ZADD', readers, now_ms() + lease, id)
  extend(readers, lease)
end

-- Takes out expired readers, and the id if there is one. Returns how many left the index.
local function drop_readers(lock, readers, id)
  local leaving = redis.call('ZRANGEBYSCORE', readers, '-inf', '(' .. integer(now_ms()), 'LIMIT', 0, 100)
  leaving[#leaving + 1] = id
  if #leaving == 0 then
    return 0
  end
  redis.call('HDEL', lock, unpack(leaving))
  return redis.call('ZREM', readers, unpack(leaving))
end`;

/** `joins` is set for callers who were waiting when their wait queue was let in. They enter with it. */
export const acquireRead = script<
  TakeReply,
  [lock: string, queue: string, readers: string, hold: string],
  [id: string, lease: number, ticket: string, joins: 0 | 1]
>({
  name: 'read.acquire',
  keys: ['lock', 'queue', 'readers', 'hold'],
  args: ['id', 'lease', 'ticket', 'joins'],
  uses: [QUEUE, MODE_OF, HELD_BY, READERS],
  needsReplicas: isGrant,
  body: `
  local mode = mode_of(lock)
  local has_queue = redis.call('EXISTS', queue) == 1
  local refusal, place
  if has_queue then
    drop_lapsed_marks(queue)
    if life_left(queue, id) > 0 then
      return { -1 }
    end
  end
  if mode == 'write' or mode == 'string' then
    refusal, place = held_by(lock, mode), 0
  elseif has_queue and not (mode == 'read' and (joins == '1' or redis.call('HEXISTS', lock, id) == 1)) then
    local has_sat_out = tonumber(redis.call('ZSCORE', queue, ticket) or 1) == 0
    local wait = not has_sat_out and wait_behind(queue, 1, '+inf', ticket, mode == 'free')
      or mode == 'free' and wait_for_java(queue, ticket)
    refusal, place = wait and { wait }, has_sat_out and 0 or 0.5
  end
  if refusal then
    if ticket ~= '' then
      redis.call('ZADD', queue, place, ticket)
      beat(queue, ticket)
      pcall(join_java_queue, tag_of(queue), refusal[2] or '')
    end
    return refusal
  end
  if has_queue then
    dequeue(queue, ticket)
  end
  -- The index outlives a lock that someone else deleted. Its entries then go stale all together.
  local latest = redis.call('ZRANGE', readers, -1, -1)[1]
  if latest and redis.call('HEXISTS', lock, latest) == 0 then
    redis.call('UNLINK', readers)
  end
  redis.call('HSET', lock, 'mode', 'read', id, '1')
  keep_reader(lock, readers, hold, id, lease)
  drop_readers(lock, readers)
  return 1000000`,
});

type HolderKeys = [lock: string, readers: string, hold: string];

/** Also the downgrade: a writer with this id becomes a reader. A lease of 0 keeps the expiry. */
export const renewRead = renewal<HolderKeys, [id: string, lease: number, tag: string]>({
  name: 'read.renew',
  keys: ['lock', 'readers', 'hold'],
  args: ['id', 'lease', 'tag'],
  uses: [CLOCK, EXTEND, HAS_FIELD, ANNOUNCE, WAKE, READERS],
  body: `
  if has_field(lock, id) then
    if redis.call('EXISTS', hold) == 0 then
      return 0
    elseif lease ~= '0' then
      local is_shorter = redis.call('PTTL', hold) > tonumber(lease)
      keep_reader(lock, readers, hold, id, lease)
      if is_shorter and redis.call('HLEN', lock) - 1 == redis.call('ZCARD', readers) then
        redis.call('PEXPIREAT', lock, redis.call('ZRANGE', readers, -1, -1, 'WITHSCORES')[2] + 1)
      end
    end
    return 1
  elseif not has_field(lock, id .. ':write') then
    return 0
  end
  redis.call('UNLINK', readers)
  redis.call('HSET', lock, 'mode', 'read', id, '1')
  redis.call('HDEL', lock, id .. ':write')
  keep_reader(lock, readers, hold, id, lease ~= '0' and lease or math.max(1, redis.call('PTTL', lock)))
  wake(tag, '1')
  return 1`,
});

/**
 * A renewal in three requests of one key each, since a migrating slot may have them on two servers.
 * The index goes first, so that a release in between cannot shorten the lock again.
 */
export const renewReadPart = script<
  number,
  [key: string],
  [part: 'readers' | 'hold' | 'lock', id: string, lease: number]
>({
  name: 'read.renewPart',
  keys: ['key'],
  args: ['part', 'id', 'lease'],
  uses: [CLOCK, EXTEND, HAS_FIELD],
  renews: true,
  body: `
  if part == 'hold' then
    return redis.call('PEXPIRE', key, lease)
  elseif part == 'lock' and not has_field(key, id) then
    return 0
  elseif part == 'readers' then
    if tonumber(redis.call('ZSCORE', key, id) or 0) < now_ms() then
      return 0
    end
    -- A write that Redis allows when out of memory; after one, it allows the rest.
    redis.call('PEXPIRE', key, math.max(redis.call('PTTL', key), tonumber(lease)))
    redis.call('ZADD', key, now_ms() + lease, id)
  end
  extend(key, lease)
  return 1`,
});

/**
 * Leaves the lock with the longest lease among the other readers, or deletes it.
 * The index is read before it may be emptied, since a migrating slot refuses a key that has gone.
 */
export const releaseRead = script<number, HolderKeys, [id: string, tag: string]>({
  name: 'read.release',
  keys: ['lock', 'readers', 'hold'],
  args: ['id', 'tag'],
  uses: [
    CLOCK,
    EXTEND,
    HAS_FIELD,
    ANNOUNCE,
    WAKE,
    READERS,
    `
local function longest_foreign_lease(lock, tag)
  local longest = 0
  local fields = redis.call('HGETALL', lock)
  for i = 1, #fields, 2 do
    for hold = 1, tonumber(fields[i + 1]) or 0 do
      local key = prefix .. tag .. ':' .. fields[i] .. ':rwlock_timeout:' .. hold
      longest = math.max(longest, redis.call('PTTL', key))
    end
  end
  return longest
end`,
  ],
  releases: true,
  body: `
  local was_live = redis.call('DEL', hold)
  local lease, indexed = 0, redis.call('ZCARD', readers)
  if has_field(lock, id) then
    local last = redis.call('ZRANGE', readers, -2, -1, 'WITHSCORES')
    local latest = last[last[#last - 1] == id and #last - 2 or #last]
    lease = latest and math.max(0, latest - now_ms() + 1) or 0
    indexed = indexed - drop_readers(lock, readers, id)
    if redis.call('HLEN', lock) - 1 > indexed then
      -- Java readers too. While one of ours remains, the lock's TTL already covers everyone.
      if lease > 0 then
        return was_live
      end
      lease = longest_foreign_lease(lock, tag)
    end
  elseif has_field(lock, id .. ':write') then
    was_live = 1
  else
    redis.call('ZREM', readers, id)
    return 0
  end
  if lease > 0 then
    redis.call('PEXPIRE', lock, lease)
  else
    redis.call('UNLINK', lock)
    if indexed > 0 then
      redis.call('UNLINK', readers)
    end
    if wake(tag, '0') then
      ${MAKE_WAY_FOR_JAVA}
    end
  end
  return was_live`,
});
