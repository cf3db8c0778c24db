import type { Keys } from '../core/keys.js';
import { script } from '../core/redis/script.js';
import { CLOCK } from '../core/redis/shared.lua.js';
import type { Transport } from '../core/redis/transport.js';

/** Times are whole milliseconds. */
export interface ThrottleRule {
  readonly limit: number;
  readonly ttl: number;
  /** 0 refuses the hits over the limit, and blocks nobody. */
  readonly blockDuration: number;
}

/** `blockedFor` is -1 for a hit that may pass. */
export type HitReply = [hits: number, resetIn: number, blockedFor: number];

/**
 * One caller's hits, as @nestjs/throttler counts them. Each counts for `ttl`. The first over the limit
 * starts a block, during which none is counted and after which all are forgotten.
 */
export interface ThrottleStore {
  /** @param id Unique to the hit. */
  hit(id: string, rule: ThrottleRule): Promise<HitReply>;
}

/** Printing a number is much of a hit's cost, and the hits of a batch have the same times. */
const SCORE = `
local scores = {}
local function score(time)
  scores[time] = scores[time] or integer(time)
  return scores[time]
end`;

/**
 * One sorted set. A hit is its id, scored by its expiry, so a repeat counts once. The first member, of
 * score 0, is `<next reset> <end of the block, or 0> <the key's expiry>`. A usual hit takes three commands.
 */
const hit = script<HitReply, [hits: string], [id: string, limit: number, ttl: number, block: number]>({
  name: 'throttle.hit',
  keys: ['hits'],
  args: ['id', 'limit', 'ttl', 'block'],
  uses: [CLOCK, SCORE],
  body: `
  limit, ttl, block = tonumber(limit), tonumber(ttl), tonumber(block)
  local now = now_ms()
  local header, expired = unpack(redis.call('ZRANGEBYSCORE', hits, '0', score(now), 'LIMIT', '0', '2'))
  local reset_at, blocked_until, expires_at = string.match(header or '0 0 0', '^(%d+) (%d+) (%d+)$')
  reset_at, blocked_until, expires_at = tonumber(reset_at), tonumber(blocked_until), tonumber(expires_at)
  local changed = reset_at <= now
  if changed then
    reset_at = now + ttl
  end
  if blocked_until > 0 and blocked_until <= now then
    redis.call('ZREMRANGEBYRANK', hits, '1', '-1')
    blocked_until, changed = 0, true
  elseif expired then
    redis.call('ZREMRANGEBYSCORE', hits, '1', score(now))
  end

  local count, blocked_for = header and redis.call('ZCARD', hits) - 1 or 0, -1
  if blocked_until == 0 and count < limit then
    count = count + redis.call('ZADD', hits, 'NX', score(now + ttl), id)
  elseif redis.call('ZSCORE', hits, id) then
    count = math.min(count, limit)
  elseif blocked_until > 0 then
    blocked_for = blocked_until - now
  elseif block > 0 then
    redis.call('ZADD', hits, now + ttl, 'over')
    count, blocked_for, blocked_until, changed = count + 1, block, now + block, true
  else
    count, blocked_for = count + 1, (redis.call('ZRANGE', hits, '1', '1', 'WITHSCORES')[2] or reset_at) - now
  end

  if changed or expires_at < now + ttl then
    expires_at = math.max(expires_at, reset_at + ttl, blocked_until)
    local latest = string.format('%.0f %.0f %.0f', reset_at, blocked_until, expires_at)
    if redis.call('ZADD', hits, '0', latest) == 1 and header then
      redis.call('ZREM', hits, header)
    end
    redis.call('PEXPIREAT', hits, expires_at + 1)
  end
  return { count, reset_at - now, blocked_for }`,
});

export function redisThrottle(transport: Transport, keys: Keys, name: string): ThrottleStore {
  const key = keys.own('throttle', keys.main(name));
  return {
    hit: (id, { limit, ttl, blockDuration }) => transport.run(hit, [key], [id, limit, ttl, blockDuration]),
  };
}
