import { isGrant, type TakeReply } from '../../core/holds/lockable.js';
import { script } from '../../core/redis/script.js';
import { ANNOUNCE, CLOCK } from '../../core/redis/shared.lua.js';
import { renewal } from '../renewal.js';

/**
 * One sorted set. A hold is the member `<permits> <id>`, scored by its expiry. `used` is their sum,
 * as a negative score. A revoked id is a hold of no permits.
 */
const PERMITS = `${CLOCK}
local function size_of(hold)
  return tonumber(string.match(hold, '^%d+'))
end

local function add_used(holds, change)
  local used = -redis.call('ZINCRBY', holds, -change, 'used')
  if used == 0 then
    redis.call('ZREM', holds, 'used')
  end
  return used
end

local function expire_with_last(holds)
  local last = redis.call('ZRANGE', holds, -1, -1, 'WITHSCORES')[2]
  if last then
    redis.call('PEXPIREAT', holds, last)
  end
end

local function count_used(holds)
  local freed = 0
  for _, hold in ipairs(redis.call('ZRANGEBYSCORE', holds, 0, now_ms())) do
    freed = freed + size_of(hold)
  end
  redis.call('ZREMRANGEBYSCORE', holds, 0, now_ms())
  return freed > 0 and add_used(holds, -freed) or -(redis.call('ZSCORE', holds, 'used') or 0)
end`;

export const acquirePermits = script<
  TakeReply,
  [holds: string],
  [id: string, permits: number, limit: number, lease: number]
>({
  name: 'permits.acquire',
  keys: ['holds'],
  args: ['id', 'permits', 'limit', 'lease'],
  uses: [PERMITS],
  needsReplicas: isGrant,
  body: `
  local hold = permits .. ' ' .. id
  local used = count_used(holds)
  if redis.call('ZSCORE', holds, '0 ' .. id) then
    return { -1 }
  end
  if not redis.call('ZSCORE', holds, hold) then
    if used + permits > tonumber(limit) then
      local first = redis.call('ZRANGEBYSCORE', holds, 0, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
      return { first and first - now_ms() + 1 or -1 }
    end
    used = add_used(holds, permits)
  end
  redis.call('ZADD', holds, now_ms() + lease, hold)
  expire_with_last(holds)
  return math.max(1, math.floor((limit - used) / permits))`,
});

export const renewPermits = renewal<[holds: string], [hold: string, lease: number]>({
  name: 'permits.renew',
  keys: ['holds'],
  args: ['hold', 'lease'],
  uses: [PERMITS],
  body: `
  if tonumber(redis.call('ZSCORE', holds, hold) or 0) <= now_ms() then
    return 0
  elseif lease == '0' then
    return 1
  end
  -- A write that Redis allows when out of memory; after one, it allows the rest.
  expire_with_last(holds)
  redis.call('ZADD', holds, now_ms() + lease, hold)
  expire_with_last(holds)
  return 1`,
});

export const releasePermits = script<number, [holds: string], [hold: string, channel: string]>({
  name: 'permits.release',
  keys: ['holds'],
  args: ['hold', 'channel'],
  uses: [PERMITS, ANNOUNCE],
  releases: true,
  body: `
  if redis.call('ZREM', holds, hold) == 0 then
    return 0
  end
  -- Only the sum is left after the last hold, and a migrating slot refuses a key that has gone.
  if redis.call('ZCARD', holds) <= 1 then
    redis.call('DEL', holds)
  else
    add_used(holds, -size_of(hold))
    expire_with_last(holds)
  end
  announce(channel, '0')
  return 1`,
});

export const revokePermits = script<number, [holds: string], [id: string, life: number]>({
  name: 'permits.revoke',
  keys: ['holds'],
  args: ['id', 'life'],
  uses: [PERMITS],
  body: `
  redis.call('ZADD', holds, now_ms() + life, '0 ' .. id)
  expire_with_last(holds)
  return 1`,
});

export const countUsedPermits = script<number, [holds: string], []>({
  name: 'permits.count',
  keys: ['holds'],
  args: [],
  uses: [PERMITS],
  body: `
  return count_used(holds)`,
});
