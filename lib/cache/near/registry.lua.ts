import { script } from '../../core/redis/script.js';
import { ANNOUNCE, CLOCK } from '../../core/redis/shared.lua.js';

/** A cache's first member keeps no copies for this long, so a writer that has just seen no members is still right. */
export const WARM_UP = 100;
/** The registry outlives its last lease by one to two of these, so that a writer can tell its loss from its end. */
export const REGISTRY_RETENTION = 300_000;

/** A member's id, the rest of its lease, and the last announcement that it has confirmed. */
type MemberReply = [id: string, remaining: number, confirmed: number];
/** All zero if there is no registry. */
export type RosterReply = [epoch: number, age: number, last: number, members: MemberReply[]];

/**
 * The registry is a hash. `epoch` is when it was made, `last` the number of the last announcement, and `since`
 * when it last went from no member to one. Any other field is a member: `<lease>:<id>` to `<expiry> <confirmed>`.
 * Numbers follow Redis's clock, so none is used again after a loss of data.
 *
 * Each member subscribes to the registry's name followed by its own, and once it has joined, to the registry's
 * name too. Neither an eviction nor a flush ends a subscription, so a missing registry whose name has subscribers
 * was lost. It is rebuilt from the members' channels, with a whole lease for each. That lists every channel of the
 * server, so it must not happen for each cache as an app starts, or as its members come back after a flush.
 */
const REGISTRY = `
local function pubsub(kind, ...)
  local reply = clustered and redis.pcall('PUBSUB', 'SHARD' .. kind, ...)
  if not reply or reply.err then
    reply = redis.pcall('PUBSUB', kind, ...)
  end
  return reply
end

local function parse(state)
  local expiry, confirmed = string.match(state or '0 0', '^(%d+) (%d+)$')
  return tonumber(expiry), tonumber(confirmed)
end

local function save(registry, member, expiry, confirmed)
  -- A write that Redis allows when out of memory; after one, it allows the rest.
  redis.call('HDEL', registry, '')
  redis.call('HSET', registry, member, integer(expiry) .. ' ' .. integer(confirmed))
end

local function admit(registry, member, expiry, confirmed)
  local lease = tonumber(string.match(member, '^%d+'))
  save(registry, member, math.max(expiry, now_ms() + lease), confirmed)
  if redis.call('PTTL', registry) < lease + ${REGISTRY_RETENTION} then
    redis.call('PEXPIRE', registry, integer(lease + 2 * ${REGISTRY_RETENTION}))
  end
end

local function create(registry)
  redis.call('HDEL', registry, '')
  redis.call('HSET', registry, 'epoch', integer(now_us()), 'last', integer(now_us()), 'since', integer(now_ms()))
  redis.call('PEXPIRE', registry, 2 * ${REGISTRY_RETENTION})
end

local function rebuild(registry)
  local channels = pubsub('CHANNELS', string.gsub(registry, '[%*%?%[%]\\\\]', '\\\\%0') .. '*')
  if channels.err then
    error('the near cache needs PUBSUB CHANNELS: ' .. channels.err, 0)
  end
  create(registry)
  for _, channel in ipairs(channels) do
    local member = string.match(channel, '^%d+:.+', #registry + 1)
    if member then
      admit(registry, member, 0, 0)
    end
  end
end

-- The number of the last announcement, or nil if there is no registry and nobody who needs one.
local function open(registry, is_needed)
  local last = redis.call('HGET', registry, 'last')
  if last then
    return tonumber(last)
  elseif (pubsub('NUMSUB', registry)[2] or 0) > 0 then
    rebuild(registry)
  elseif is_needed then
    create(registry)
  else
    return nil
  end
  return now_us()
end

local function roster(registry)
  local fields, members, epoch, last = redis.call('HGETALL', registry), {}, 0, 0
  for i = 1, #fields, 2 do
    local name, value = fields[i], fields[i + 1]
    local expiry, confirmed = parse(value)
    if name == 'epoch' then
      epoch = tonumber(value)
    elseif name == 'last' then
      last = tonumber(value)
    elseif expiry and expiry > now_ms() then
      members[#members + 1] = { name, expiry - now_ms(), confirmed }
    elseif expiry then
      redis.call('HDEL', registry, name)
    end
  end
  return { epoch, math.max(0, now_ms() - math.ceil(epoch / 1000)), last, members }
end

local NOBODY = { 0, 0, 0, {} }`;

const uses = [CLOCK, ANNOUNCE, REGISTRY];

/** A writer that has seen a member lately asks to `keep` a registry, even an empty one, so that it notices its loss. */
export const readRoster = script<RosterReply, [registry: string], [keep: 0 | 1]>({
  name: 'near.roster',
  keys: ['registry'],
  args: ['keep'],
  uses,
  bulky: true,
  // A master that is being replaced would not know of those who joined on its successor.
  renews: true,
  body: `
  return open(registry, keep == '1') and roster(registry) or NOBODY`,
});

/**
 * Tells each member `<previous number> <number> <news>`. Replicas must have the number, or a member who missed
 * the message could renew on a new master without learning of it.
 */
export const announceChange = script<RosterReply, [registry: string], [news: string, keep: 0 | 1]>({
  name: 'near.announce',
  keys: ['registry'],
  args: ['news', 'keep'],
  uses,
  bulky: true,
  needsReplicas: () => true,
  body: `
  local previous = open(registry, keep == '1')
  if not previous then
    return NOBODY
  end
  local number = integer(math.max(previous + 1, now_us()))
  redis.call('HDEL', registry, '')
  redis.call('HSET', registry, 'last', number)
  local reply = roster(registry)
  for _, member in ipairs(reply[4]) do
    announce(registry .. member[1], integer(previous) .. ' ' .. number .. ' ' .. news)
  end
  return reply`,
});

/**
 * Replies with the number of the last announcement, and how long the member must wait before it keeps anything.
 * The number is 0, and nothing is done, if the registry was lost and `may_rebuild` is not set.
 */
export const joinRegistry = script<
  [last: number, warmUp: number],
  [registry: string],
  [member: string, mayRebuild: 0 | 1]
>({
  name: 'near.join',
  keys: ['registry'],
  args: ['member', 'may_rebuild'],
  uses,
  bulky: true,
  failsFast: true,
  needsReplicas: () => true,
  body: `
  local subscribers = pubsub('NUMSUB', registry)
  if subscribers.err then
    error('the near cache needs PUBSUB NUMSUB: ' .. subscribers.err, 0)
  elseif may_rebuild == '0' and subscribers[2] > 0 and redis.call('EXISTS', registry) == 0 then
    return { 0, 0 }
  end
  open(registry, true)
  local _, _, last, members = unpack(roster(registry))
  local since = #members > 0 and tonumber(redis.call('HGET', registry, 'since')) or now_ms()
  admit(registry, member, parse(redis.call('HGET', registry, member)))
  redis.call('HSET', registry, 'since', integer(since))
  return { last, math.max(0, math.min(since - now_ms(), 0) + ${WARM_UP}) }`,
});

/** Replies with the number of the last announcement, or 0 if writers may have gone on without this member. */
export const renewMember = script<number, [registry: string], [member: string]>({
  name: 'near.renew',
  keys: ['registry'],
  args: ['member'],
  uses,
  bulky: true,
  failsFast: true,
  needsReplicas: (last) => last !== 0,
  body: `
  local last = tonumber(redis.call('HGET', registry, 'last'))
  local expiry, confirmed = parse(redis.call('HGET', registry, member))
  if not last or expiry <= now_ms() then
    return 0
  end
  admit(registry, member, expiry, confirmed)
  return last`,
});

/** Covers every announcement up to that number. A writer who misses the message finds it in the registry. */
export const confirmChange = script<
  number,
  [registry: string],
  [member: string, number: number, writer: string]
>({
  name: 'near.confirm',
  keys: ['registry'],
  args: ['member', 'number', 'writer'],
  uses,
  bulky: true,
  failsFast: true,
  body: `
  local expiry, confirmed = parse(redis.call('HGET', registry, member))
  if expiry > 0 and tonumber(number) > confirmed then
    save(registry, member, expiry, tonumber(number))
  end
  if writer ~= '' then
    announce(registry .. writer, number .. ' ' .. member)
  end
  return 1`,
});

/** No id is used twice, so a late run cannot remove a member that still serves. */
export const leaveRegistry = script<number, [registry: string], [member: string]>({
  name: 'near.leave',
  keys: ['registry'],
  args: ['member'],
  bulky: true,
  failsFast: true,
  body: `
  return redis.call('HDEL', registry, member)`,
});
