import { script } from '../core/redis/script.js';
import { CLOCK } from '../core/redis/shared.lua.js';

/**
 * A client's presence is a hash, and the client subscribes to the channel of the same name.
 *
 *   term    counts up each time that the client has given up all its holds
 *   due     when its last heartbeat stops protecting it
 *   grace   how long each heartbeat protects it
 *   server  the replication id of the master that may declare it dead, and
 *   run     that master's run id. Any other master never had the client's subscription
 *   ended   the last term in which it was found dead
 */
const PRESENCE = `${CLOCK}
local infos = {}
local function info(section, field)
  infos[section] = infos[section] or redis.pcall('INFO', section)
  return type(infos[section]) == 'string' and string.match(infos[section], field .. ':(%x+)') or nil
end

-- A promotion changes the replication id, and keeps the old one as the second. A master also changes
-- it when its first replica attaches, or its last has long gone, but then it clears the second.
local function is_this_master(server, run)
  if server == info('replication', 'master_replid') then
    return true
  end
  return run == info('server', 'run_id') and string.find(info('replication', 'master_replid2') or '', '^0+$')
end

local function subscribers(channel)
  return redis.pcall('PUBSUB', 'NUMSUB', channel)[2]
end`;

/** Replies with the ACL rules that `crashTimeout` needs and the user lacks. The key must not exist. */
export const findMissingRights = script<string[], [unused: string], []>({
  name: 'presence.rights',
  keys: ['unused'],
  args: [],
  uses: [PRESENCE],
  body: `
  local missing = {}
  local function need(rule, is_allowed)
    missing[#missing + 1] = not is_allowed and rule or nil
  end
  need('+info', info('replication', 'master_replid'))
  need('+pubsub', subscribers(unused))
  for _, command in ipairs({ 'hmget', 'hrandfield', 'zrandmember' }) do
    need('+' .. command, not redis.pcall(command, unused, 1).err)
  end
  return missing`,
});

export const HeartbeatReply = { subscribed: 0, notSubscribed: 1, lacksRights: 2, ended: 3 } as const;

/**
 * Records a heartbeat. This master may declare the client dead later only if it sees the subscription now, or if
 * the client knows that it has none and relies on heartbeats alone.
 */
export const heartbeat = script<
  (typeof HeartbeatReply)[keyof typeof HeartbeatReply],
  [presence: string],
  [term: number, subscribed: 0 | 1, grace: number, life: number]
>({
  name: 'presence.beat',
  keys: ['presence'],
  args: ['term', 'subscribed', 'grace', 'life'],
  uses: [PRESENCE],
  body: `
  local latest, ended = unpack(redis.call('HMGET', presence, 'term', 'ended'))
  if tonumber(term) < tonumber(latest or 0) or term == ended then
    return ${HeartbeatReply.ended}
  end
  -- A write that Redis allows when out of memory; after one, it allows the rest.
  redis.call('PEXPIRE', presence, life)
  redis.call('HSET', presence, 'term', term, 'due', integer(now_ms() + grace), 'grace', grace)
  redis.call('PEXPIRE', presence, life)
  local server, listeners = info('replication', 'master_replid'), subscribers(presence)
  if not server or not listeners then
    return ${HeartbeatReply.lacksRights}
  end
  if subscribed == '0' or listeners > 0 then
    redis.call('HSET', presence, 'server', server, 'run', info('server', 'run_id') or '')
  end
  return subscribed == '1' and listeners > 0 and ${HeartbeatReply.subscribed} or ${HeartbeatReply.notSubscribed}`,
});

/** Any other reply is the number of milliseconds after which to ask again. It follows the checked client's setting. */
export const Liveness = { dead: 0, unknown: -1 } as const;

/** Checks whether a client is dead. That needs replica confirmation, since a replaced master sees every client leave. */
export const checkLiveness = script<number, [presence: string], []>({
  name: 'presence.judge',
  keys: ['presence'],
  args: [],
  uses: [PRESENCE],
  needsReplicas: (reply) => reply === Liveness.dead,
  body: `
  local term, due, grace, server, run, ended =
    unpack(redis.call('HMGET', presence, 'term', 'due', 'grace', 'server', 'run', 'ended'))
  if not server or not is_this_master(server, run) then
    return ${Liveness.unknown}
  elseif ended ~= term and tonumber(due) > now_ms() then
    return due - now_ms()
  elseif ended ~= term and subscribers(presence) ~= 0 then
    -- Its event loop is blocked, and it may be killed at any time. Version 0.2.0 stores no grace.
    return grace and math.ceil(grace / 3) or ${Liveness.unknown}
  end
  -- A write that Redis allows when out of memory; after one, it allows the rest.
  redis.call('PEXPIRE', presence, math.max(1, redis.call('PTTL', presence)))
  redis.call('HSET', presence, 'ended', term)
  return ${Liveness.dead}`,
});

export const deletePresence = script<number, [presence: string], []>({
  name: 'presence.depart',
  keys: ['presence'],
  args: [],
  body: `
  return redis.call('DEL', presence)`,
});

/** The size of one sample. Holders are picked at random, so that repeated samples find them all. */
const SAMPLE = 1000;

/** The lock's fields, and the first tickets in its queue. */
export const sampleLock = script<string[], [lock: string, queue: string], []>({
  name: 'presence.sampleLock',
  keys: ['lock', 'queue'],
  args: [],
  body: `
  local found = redis.call('ZRANGEBYSCORE', queue, 0, '+inf', 'LIMIT', 0, ${SAMPLE})
  if redis.call('TYPE', lock).ok == 'hash' then
    for _, field in ipairs(redis.call('HRANDFIELD', lock, ${SAMPLE})) do
      found[#found + 1] = field
    end
  end
  return found`,
});

export const samplePermits = script<string[], [holds: string], []>({
  name: 'presence.samplePermits',
  keys: ['holds'],
  args: [],
  body: `
  return redis.call('ZRANDMEMBER', holds, ${SAMPLE})`,
});
