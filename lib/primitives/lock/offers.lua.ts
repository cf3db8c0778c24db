import { isGrant, type TakeReply } from '../../core/holds/resource.js';
import { Script } from '../../core/redis/script.js';
import { ANNOUNCE } from '../../core/redis/shared.lua.js';
import { HAS_FIELD, WAKE } from './hash.lua.js';
import { QUEUE } from './queue.lua.js';
import { ACQUIRE } from './write.lua.js';

/** How long after it was refused an attempt may still be granted. */
export const OFFER_LIFE = 500;
/** The lease of such a grant. The others wait this long for a process that froze without closing its sockets. */
export const FIRST_LEASE = 3000;

/** `offers` is a hash from a ticket to `<expiry> <id>`. The grants of one client are published on one channel. */
const OFFERS = `${QUEUE}${HAS_FIELD}${ANNOUNCE}${WAKE}
local function acquire(lock, queue, id, lease, ticket)${ACQUIRE}
end

local function count_listeners(channel)
  return redis.call('PUBSUB', 'NUMSUB', channel)[2]
end

-- True if the new holder has been told. Readers make no offers, so one who is first gets woken.
local function grant_first_offer(lock, queue, offers, tag)
  local ticket = redis.call('ZRANGEBYSCORE', queue, 0, '+inf', 'LIMIT', 0, 1)[1]
  local expiry, id = string.match(ticket and redis.call('HGET', offers, ticket) or '', '^(%d+) (.*)$')
  if not id or tonumber(expiry) < now_ms() or wake(tag, '1', count_listeners) then
    return false
  end
  -- Asked first, since a grant cannot be undone once announced: a replica or another shard has
  -- listeners that this server does not count.
  local channel = prefix .. 'nestjs-redisson:granted:' .. string.match(id, '^[^/]*/[^/]*/[^/]*')
  if count_listeners(channel) > 0 and acquire(lock, queue, id, ${FIRST_LEASE}, ticket) == 0 then
    redis.call('HDEL', offers, ticket)
    return announce(channel, id) > 0
  end
end

local function pass_on(lock, queue, offers, id, tag)
  if not has_field(lock, id .. ':write') then
    return 0
  end
  redis.call('DEL', lock)
  -- Whatever fails from here on, the release stands.
  local ok, granted = pcall(grant_first_offer, lock, queue, offers, tag)
  -- After a grant, the other waiters would wake only to be refused.
  if not (ok and granted) and wake(tag, '1') then
    pcall(mark, queue, 'strangers', 10)
  end
  return 1
end`;

type Keys = [lock: string, queue: string, offers: string];

/** Takes the lock, or leaves `id` on offer. It takes over a grant to the `earlier` offer, whose message it has crossed. */
export const acquireOrOffer = new Script<
  TakeReply,
  Keys,
  [id: string, lease: number, ticket: string, earlier: string]
>({
  name: 'lock.acquire',
  keys: ['lock', 'queue', 'offers'],
  args: ['id', 'lease', 'ticket', 'earlier'],
  uses: [OFFERS],
  needsReplicas: isGrant,
  body: `
  if life_left(queue, id) > 0 then
    return { -1 }
  elseif has_field(lock, earlier .. ':write') then
    redis.call('HSET', lock, id .. ':write', '1')
    redis.call('HDEL', lock, earlier .. ':write')
  end
  local reply = acquire(lock, queue, id, lease, ticket)
  if reply == 0 then
    redis.call('HDEL', offers, ticket)
  else
    redis.call('HSET', offers, ticket, integer(now_ms() + ${OFFER_LIFE}) .. ' ' .. id)
    redis.call('PEXPIRE', offers, ${OFFER_LIFE})
  end
  return reply`,
});

/** Releases the lock, and grants it to the first in the queue if that line has an offer. */
export const passOn = new Script<number, Keys, [id: string, tag: string]>({
  name: 'lock.release',
  keys: ['lock', 'queue', 'offers'],
  args: ['id', 'tag'],
  uses: [OFFERS],
  releases: true,
  body: `
  return pass_on(lock, queue, offers, id, tag)`,
});

/** Takes back a line's offer, and passes the lock on if that offer was granted. */
export const withdraw = new Script<number, Keys, [ticket: string, id: string, tag: string]>({
  name: 'lock.withdraw',
  keys: ['lock', 'queue', 'offers'],
  args: ['ticket', 'id', 'tag'],
  uses: [OFFERS],
  body: `
  redis.call('HDEL', offers, ticket)
  return pass_on(lock, queue, offers, id, tag)`,
});
