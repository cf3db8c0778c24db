import { script } from '../../core/redis/script.js';
import { MODE_OF } from '../lock/hash.lua.js';
import { QUEUE } from '../lock/queue.lua.js';
import type { StoredMode } from '../lock/stored-lock.js';

/** The most holders, and the most tickets, that one inspection reads. */
export const MAX_LISTED = 500;

export type Snapshot = [
  mode: StoredMode,
  ttl: number,
  holders: string[],
  waiting: number,
  tickets: [line: string, mode: 'read' | 'write'][],
];

/** Leaves out expired readers and the tickets of dead lines. It writes nothing. */
export const snapshot = script<Snapshot, [lock: string, queue: string, readers: string], []>({
  name: 'lock.inspect',
  keys: ['lock', 'queue', 'readers'],
  args: [],
  uses: [QUEUE, MODE_OF],
  batchSize: 8,
  body: `
  local mode = mode_of(lock)
  local holders, tickets = {}, {}
  if mode == 'read' or mode == 'write' then
    for _, field in ipairs(redis.call('HRANDFIELD', lock, ${MAX_LISTED + 1})) do
      local expiry = redis.call('ZSCORE', readers, field)
      if field ~= 'mode' and (not expiry or tonumber(expiry) >= now_ms()) then
        holders[#holders + 1] = field
      end
    end
  end
  local waiting = redis.call('ZCOUNT', queue, 0, '+inf')
  local queued = redis.call('ZRANGEBYSCORE', queue, 0, '+inf', 'WITHSCORES', 'LIMIT', 0, ${MAX_LISTED})
  for i = 1, #queued, 2 do
    local line = parse(queued[i])
    if life_left(queue, line) > 0 then
      tickets[#tickets + 1] = { line, tonumber(queued[i + 1]) < 1 and 'read' or 'write' }
    else
      waiting = waiting - 1
    end
  end
  return { mode, redis.call('PTTL', lock), holders, waiting, tickets }`,
});

/** Replies with up to two fields of a hash, which is enough to tell a lock from other data. */
export const sampleFields = script<string[], [key: string], []>({
  name: 'lock.sample',
  keys: ['key'],
  args: [],
  body: `
  return redis.call('TYPE', key).ok == 'hash' and redis.call('HRANDFIELD', key, 2) or {}`,
});
