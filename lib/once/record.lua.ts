import { script } from '../core/redis/script.js';
import { CLOCK, EXTEND } from '../core/redis/shared.lua.js';

type RecordKeys = [record: string, callers: string];

/**
 * `record` is the result of the first run for a key, bare, as version 0.2.0 reads it. The hash `callers` names
 * that run's caller under 'first', and has `<expiry> <result>` for each other caller who has run with the same key.
 * A first run that names no caller counts for every caller. The caller '' takes any first run for its own.
 */
const FIND = `
local function later_run(callers, caller)
  local run = caller ~= '' and redis.call('HGET', callers, caller)
  local expiry = run and string.match(run, '^%d+')
  return expiry and tonumber(expiry) > now_ms() and string.sub(run, #expiry + 2)
end

local function is_anothers(callers, caller)
  return caller ~= '' and (redis.call('HGET', callers, 'first') or caller) ~= caller
end

local function find(record, callers, caller)
  return later_run(callers, caller) or not is_anothers(callers, caller) and redis.call('GET', record)
end`;

export const readRecord = script<[text: string | null], RecordKeys, [caller: string]>({
  name: 'once.read',
  keys: ['record', 'callers'],
  args: ['caller'],
  uses: [CLOCK, FIND],
  bulky: true,
  body: `
  return { find(record, callers, caller) }`,
});

/** Replies with the length of a text that is too long. `needsReplicas` puts it on the grants' connection. */
export const checkRecord = script<
  [text: string | null] | number,
  RecordKeys,
  [caller: string, longest: number]
>({
  name: 'once.check',
  keys: ['record', 'callers'],
  args: ['caller', 'longest'],
  uses: [CLOCK, FIND],
  needsReplicas: () => false,
  body: `
  local text = find(record, callers, caller)
  return text and #text > tonumber(longest) and #text or { text }`,
});

/** A repeat keeps the first text. It writes too, so that a WAIT on this connection covers the first run. */
export const writeRecord = script<number, RecordKeys, [caller: string, text: string, ttl: number]>({
  name: 'once.record',
  keys: ['record', 'callers'],
  args: ['caller', 'text', 'ttl'],
  uses: [CLOCK, EXTEND, FIND],
  batchSize: 8,
  bulky: true,
  needsReplicas: () => true,
  body: `
  -- A write that Redis allows when out of memory; after one, it allows the rest.
  redis.call('HDEL', callers, '')
  local first, later = redis.call('GET', record), later_run(callers, caller)
  if later or first and is_anothers(callers, caller) then
    redis.call('HSET', callers, caller, integer(now_ms() + ttl) .. ' ' .. (later or text))
  else
    redis.call('SET', record, first or text, 'PX', ttl)
    if not first and caller == '' then
      return redis.call('HDEL', callers, 'first')
    elseif not first then
      redis.call('HSET', callers, 'first', caller)
    end
  end
  extend(callers, ttl)
  return 1`,
});

/** A repeat must not delete the record of a later run. */
export const forgetRecord = script<number, RecordKeys, []>({
  name: 'once.forget',
  keys: ['record', 'callers'],
  args: [],
  deduplicated: true,
  batchSize: 1,
  needsReplicas: (deleted) => deleted > 0,
  body: `
  return redis.call('DEL', record, callers)`,
});
