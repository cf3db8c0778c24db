import { Script } from '../core/redis/script.js';
import { CLOCK } from '../core/redis/shared.lua.js';

/**
 * A client's presence is a hash, and the client subscribes to the channel of the same name.
 *
 *   term    counts up each time that the client has given up all its holds
 *   due     when its last heartbeat stops protecting it
 *   server  the master that last saw its subscription. A restart or a promotion changes that id
 *   ended   the last term in which it was found dead
 *
 * Both functions return nil if Redis does not tell.
 */
const PRESENCE = `${CLOCK}
local function this_server()
  local info = redis.pcall('INFO', 'replication')
  return type(info) == 'string' and string.match(info, 'master_replid:(%x+)') or nil
end

local function subscribers(channel)
  return redis.pcall('PUBSUB', 'NUMSUB', channel)[2]
end`;

export const Beat = { heard: 0, unheard: 1, unknowable: 2, ended: 3 } as const;

/** A client that knows that it has no subscription says so, and cannot be found dead until it has one again. */
export const heartbeat = new Script<
  (typeof Beat)[keyof typeof Beat],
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
    return ${Beat.ended}
  end
  -- A write that Redis allows when out of memory; after one, it allows the rest.
  redis.call('PEXPIRE', presence, life)
  redis.call('HSET', presence, 'term', term, 'due', integer(now_ms() + grace))
  redis.call('PEXPIRE', presence, life)
  if subscribed == '0' then
    redis.call('HDEL', presence, 'server')
    return ${Beat.unheard}
  end
  local server, listeners = this_server(), subscribers(presence)
  if not server or not listeners then
    return ${Beat.unknowable}
  elseif listeners == 0 then
    return ${Beat.unheard}
  end
  redis.call('HSET', presence, 'server', server)
  return ${Beat.heard}`,
});

/** Any other verdict is the number of milliseconds for which a heartbeat still protects the client. */
export const Verdict = { dead: 0, blocked: -1, unknown: -2 } as const;

/** A death counts once replicas have it, since a master that has been replaced sees every client leave. */
export const judge = new Script<number, [presence: string], []>({
  name: 'presence.judge',
  keys: ['presence'],
  args: [],
  uses: [PRESENCE],
  needsReplicas: (verdict) => verdict === Verdict.dead,
  body: `
  local term, due, server, ended = unpack(redis.call('HMGET', presence, 'term', 'due', 'server', 'ended'))
  if not server or server ~= this_server() then
    return ${Verdict.unknown}
  elseif ended ~= term and tonumber(due) > now_ms() then
    return due - now_ms()
  elseif ended ~= term and subscribers(presence) ~= 0 then
    return ${Verdict.blocked}
  end
  -- A write that Redis allows when out of memory; after one, it allows the rest.
  redis.call('PEXPIRE', presence, math.max(1, redis.call('PTTL', presence)))
  redis.call('HSET', presence, 'ended', term)
  return ${Verdict.dead}`,
});

export const depart = new Script<number, [presence: string], []>({
  name: 'presence.depart',
  keys: ['presence'],
  args: [],
  body: `
  return redis.call('DEL', presence)`,
});
