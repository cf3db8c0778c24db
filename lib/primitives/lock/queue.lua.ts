import { ANNOUNCE, CLOCK, EXTEND } from '../../core/redis/shared.lua.js';
import { script } from '../../core/redis/script.js';
import { BLOCK_TIME } from '../../core/waiting/waiter.js';
import { MODE_OF, WAKE } from './hash.lua.js';
import { JAVA_PLACE } from './keys.js';

/** Ends blocking attempts. The names are those of `LockKeys`. */
export const PUSH = `
local function tag_of(queue)
  return string.match(queue, '^nestjs%-redisson:queue:=?(.*)', #prefix + 1)
end

local function wake_key(queue, ticket)
  return prefix .. 'nestjs-redisson:wake:' .. tag_of(queue) .. ':' .. ticket
end

local function push(queue, ticket)
  local key = wake_key(queue, ticket)
  if redis.call('EXISTS', key) == 0 then
    redis.call('LPUSH', key, '1')
    redis.call('PEXPIRE', key, '${BLOCK_TIME}')
  end
  return 1
end

-- Pushes nothing if readers go first.
local function push_to_first_writer(queue)
  local first = redis.call('ZRANGEBYSCORE', queue, '1', '+inf', 'LIMIT', '0', '1')[1]
  return first and redis.call('ZCOUNT', queue, '0', '0') == 0 and push(queue, first) or 0
end`;

/**
 * Java's fair lock admits only the head of its own queue, and tells only that head of a release. While a Java
 * thread holds the lock, our waiters therefore keep one place at that head, and the two sides alternate.
 * Java drops the place 5 s after our last attempt. It shares no prefixed name, and its keys are not declared,
 * so call these through `pcall`: a failure costs only a turn.
 */
const JAVA_QUEUE = `
local function join_java_queue(tag, holder)
  if prefix == '' and string.find(holder, '^%x+%-[%x-]+:%-?%d+$') then
    redis.call('ZADD', 'redisson_lock_timeout:' .. tag, now_ms() + 5000, '${JAVA_PLACE}')
    if redis.call('LINDEX', 'redisson_lock_queue:' .. tag, '0') ~= '${JAVA_PLACE}' then
      redis.call('LPUSH', 'redisson_lock_queue:' .. tag, '${JAVA_PLACE}')
    end
  end
end

local function leave_java_queue(tag)
  if prefix ~= '' or not redis.call('ZSCORE', 'redisson_lock_timeout:' .. tag, '${JAVA_PLACE}') then
    return false
  end
  if redis.call('LINDEX', 'redisson_lock_queue:' .. tag, '0') == '${JAVA_PLACE}' then
    redis.call('LPOP', 'redisson_lock_queue:' .. tag)
  end
  redis.call('ZREM', 'redisson_lock_timeout:' .. tag, '${JAVA_PLACE}')
  return true
end`;

/**
 * The lock's queue in Redis orders the waiting clients. It is one sorted set, so that one EXISTS shows that nobody
 * is ahead. By score:
 *
 *   below 0   marks that lapse at minus the score: a wait queue's heartbeat, a revoked id, 'strangers' (Java waiters)
 *   0         readers who have sat out a write, and go before the next
 *   0.5       readers who wait for the next write
 *   from 1    writers, in order of arrival
 *
 * A ticket is `<queue_id>#<number>`, with the id of a client's wait queue. For a fair lock there is one
 * for each caller, and otherwise a single one, number 0. A ticket counts only while its wait queue's heartbeat does.
 */
export const QUEUE = `${CLOCK}${EXTEND}${PUSH}${JAVA_QUEUE}
local FAIR_HEARTBEAT, HEARTBEAT, TIME_TO_CLAIM, MAX_SWEEP = 5000, 2500, 250, 200

local function parse(ticket)
  local queue_id, number = string.match(ticket, '^(.*)#(%d+)$')
  return queue_id, tonumber(number)
end

local function mark(queue, member, life)
  redis.call('ZADD', queue, -(now_ms() + life), member)
  extend(queue, life)
end

local function life_left(queue, member)
  local score = redis.call('ZSCORE', queue, member)
  return score and math.max(0, -score - now_ms()) or 0
end

local function beat(queue, ticket)
  local queue_id, number = parse(ticket)
  mark(queue, queue_id, number > 0 and FAIR_HEARTBEAT or HEARTBEAT)
end

local function drop_lapsed_marks(queue)
  redis.call('ZREMRANGEBYSCORE', queue, -now_ms(), '(0')
end

local function enqueue_writer(queue, ticket)
  local last = redis.call('ZRANGE', queue, -1, -1, 'WITHSCORES')[2]
  redis.call('ZADD', queue, 'NX', math.floor(math.max(0, tonumber(last) or 0)) + 1, ticket)
  beat(queue, ticket)
end

-- Takes a served ticket out. A fair wait queue may have others, which need its heartbeat.
local function dequeue(queue, ticket)
  if ticket ~= '' and redis.call('ZREM', queue, ticket) == 1 then
    redis.pcall('DEL', wake_key(queue, ticket))
    pcall(leave_java_queue, tag_of(queue))
    local queue_id, number = parse(ticket)
    if number > 0 then
      beat(queue, ticket)
    else
      redis.call('ZREM', queue, queue_id)
    end
  end
end

-- If another wait queue is first in this range of scores, returns how soon to ask again.
-- When the lock is free for it, a wait queue that is not fair must come quickly or lose its place.
local function wait_behind(queue, min, max, ticket, is_free)
  local own_queue_id, own_number = parse(ticket)
  for _ = 1, MAX_SWEEP do
    local first = redis.call('ZRANGEBYSCORE', queue, min, max, 'LIMIT', 0, 1)[1]
    if not first then
      return nil
    end
    local queue_id, number = parse(first)
    if queue_id == own_queue_id and number >= own_number then
      return nil
    end
    -- An earlier ticket of our own wait queue is a leftover, since its callers are served in order.
    local life = queue_id == own_queue_id and 0 or life_left(queue, queue_id)
    if is_free and number == 0 and life > TIME_TO_CLAIM then
      mark(queue, queue_id, TIME_TO_CLAIM)
      return TIME_TO_CLAIM
    elseif life > 0 then
      return life
    end
    redis.call('ZREM', queue, first)
  end
  return 0
end

-- Java's waiters have no tickets. They get a moment after our release, ahead of our own waiters.
local function wait_for_java(queue, ticket)
  local life = ticket ~= '' and life_left(queue, 'strangers') or 0
  return life > 0 and life or nil
end`;

/**
 * For a release, which declares no queue so that it works while its slot is migrating. The name is
 * that of `LockKeys.queue`. Failing here would only cost a Java waiter its turn.
 */
export const MAKE_WAY_FOR_JAVA = `${QUEUE}
pcall(mark, prefix .. 'nestjs-redisson:queue:' .. (tag == lock and '=' or '') .. tag, 'strangers', 10)`;

/** Takes out a ticket, and with the wait queue's last caller its heartbeat. */
export const leaveQueue = script<
  number,
  [lock: string, queue: string],
  [ticket: string, last: 0 | 1, tag: string]
>({
  name: 'lock.leave',
  keys: ['lock', 'queue'],
  args: ['ticket', 'last', 'tag'],
  uses: [QUEUE, ANNOUNCE, WAKE, MODE_OF],
  body: `
  local removed = redis.call('ZREM', queue, ticket)
  if last == '1' then
    redis.call('ZREM', queue, (parse(ticket)))
  end
  redis.pcall('DEL', wake_key(queue, ticket))
  local _, had_java_place = pcall(leave_java_queue, tag)
  local mode = mode_of(lock)
  local blocked_others = had_java_place == true or (removed == 1 and redis.call('EXISTS', queue) == 1)
  if blocked_others and (mode == 'free' or mode == 'read') then
    wake(tag, '0')
  end
  return removed`,
});

/**
 * Ends the blocking attempt of this ticket. Without a ticket it ends the first writer's, if the lock is free.
 * The queue is its first key, so it does not wait behind the attempt as other requests for the lock do.
 */
export const unblock = script<number, [queue: string, lock: string], [ticket: string]>({
  name: 'lock.unblock',
  keys: ['queue', 'lock'],
  args: ['ticket'],
  uses: [PUSH],
  body: `
  if ticket ~= '' then
    return push(queue, ticket)
  end
  return redis.call('EXISTS', lock) == 0 and push_to_first_writer(queue) or 0`,
});

/** Marks an id so that no acquisition with it succeeds for a while. */
export const revoke = script<number, [queue: string], [id: string, life: number]>({
  name: 'lock.revoke',
  keys: ['queue'],
  args: ['id', 'life'],
  uses: [QUEUE],
  body: `
  drop_lapsed_marks(queue)
  mark(queue, id, tonumber(life))
  return 1`,
});
