import type { TakeReply } from '../core/holds/lockable.js';
import type { Operation } from '../core/redis/operation.js';
import { RENEWAL_BATCH_SIZE, script } from '../core/redis/script.js';
import { ANNOUNCE, CLOCK, EXTEND } from '../core/redis/shared.lua.js';
import { WAKE } from '../primitives/lock/hash.lua.js';
import { FIRST_TAKEOVER, type LockableFill, LONGEST_TAKEOVER, UNTAGGED } from './store.js';

/**
 * An entry is one string: a value, or the marker of whoever may store the next one. Storing requires
 * the marker to be still there, so anything that overwrites or deletes it voids that store.
 * Writers hold a lock beside the entry, and while it is held no fill starts.
 *
 * A value that may yet be served stays in place during a fill, whose marker goes beside it. Storing then also
 * requires that very value, known by its id, to be still there. So the same things void the store.
 */
const READ = `
local function read(entry)
  local text = redis.pcall('GET', entry)
  if type(text) == 'table' and not string.find(text.err, 'WRONGTYPE') then
    error(text.err, 0)
  end
  return type(text) == 'string' and text or nil
end`;

const MAY_STORE = `
local function may_store(text, id)
  return text ~= nil and string.sub(text, 1, 6) == '\\0fill ' and string.find(text .. ' ', ' ' .. id .. ' ', 1, true) ~= nil
end`;

const MARKER_KEY = `
local function is_kept(text, kept)
  return kept ~= '' and text ~= nil and string.find(string.sub(text, 1, 200), '{"id":"' .. kept .. '"', 1, true) ~= nil
end

-- The key that holds this load's marker, or nil if the load may not store.
local function marker_key(entry, beside, id, kept)
  local text = read(entry)
  if may_store(text, id) then
    return entry
  end
  return is_kept(text, kept) and may_store(read(beside), id) and beside or nil
end`;

/** Writes even when there is nothing to delete, so that WAIT covers an earlier copy's deletion. */
const EMPTY = `
local function empty(entry)
  if redis.call('DEL', entry) == 0 then
    redis.pcall('SET', entry, '')
    redis.call('DEL', entry)
  end
end`;

/** Never deletes first, since a migrating slot refuses a key that has gone. */
const REPLACE = `
local function replace(entry, text, ttl)
  -- A write that Redis allows when out of memory; after one, it allows the rest.
  redis.call('PEXPIRE', entry, 1000)
  redis.call('SET', entry, text, 'PX', ttl)
end`;

/** The hit path. Each reply is wrapped, so that no stored text can pass for a failure. */
export const readEntry: Operation<[text: string | null], [entry: string], []> = {
  batchSize: 32,
  failsFast: true,
  bulky: true,
  send: ({ redis }, { keys }) => redis.mget(keys).then((texts) => texts.map((text) => [text])),
};

/** For a near copy, and for an entry whose age matters. */
export const readWithTtl = script<[text: string | null, ttl: number], [entry: string], []>({
  name: 'cache.read',
  keys: ['entry'],
  args: [],
  uses: [READ],
  failsFast: true,
  bulky: true,
  body: `
  return { read(entry) or false, redis.call('PTTL', entry) }`,
});

/** Takes a `LockableFill`. `unusable` is the SHA-1 of a text, or `*` for any. */
export const lookUpOrFill = script<
  TakeReply,
  [entry: string, beside: string, writers: string],
  [
    id: string,
    lease: number,
    unusable: string,
    kept: string,
    tagDigest: string,
    readerKind: string,
    takesOver: LockableFill['takesOver'],
  ]
>({
  name: 'cache.fill',
  keys: ['entry', 'beside', 'writers'],
  args: ['id', 'lease', 'unusable', 'kept', 'tag_digest', 'reader_kind', 'takes_over'],
  uses: [READ, MAY_STORE, MARKER_KEY, CLOCK],
  failsFast: true,
  bulky: true,
  body: `
  local function timed(loads, pause)
    return loads .. ' @' .. integer(now_ms() + pause) .. ':' .. integer(pause) .. ':' .. reader_kind
  end

  local key, text = entry, read(entry)
  if is_kept(text, kept) then
    key, text, tag_digest = beside, read(beside), kept .. tag_digest
  end
  local marker = timed('\\0fill ' .. tag_digest .. ' ' .. id, ${FIRST_TAKEOVER})
  if may_store(text, id) then
    marker = text
  elseif text then
    local kind, word = string.match(text, '^%z(%a+) (%S*)')
    local ttl = kind == 'fill' and (tag_digest == '${UNTAGGED}' or tag_digest == word) and redis.call('PTTL', key) or -1
    if ttl >= 0 then
      if not string.find(text, ' @%d+:%d+:') then
        -- Version 0.2.0 leaves out the time, so its load is timed from now.
        text = text .. ' @' .. integer(now_ms() + ${FIRST_TAKEOVER}) .. ':${FIRST_TAKEOVER}:'
        redis.call('SET', key, text, 'PX', ttl + 1)
      end
      local due, pause = string.match(text, ' @(%d+):(%d+):')
      local wait = takes_over == 'never' and math.huge or takes_over == 'now' and 0 or due - now_ms()
      if wait > 0 then
        return { math.min(ttl + 1, wait), text }
      end
      -- The first loads keep their right, or impatient readers could keep a slow key from ever being stored.
      local loads = string.gsub(text, ' @%S+', '')
      loads = string.match(loads, '^%zfill %S+ %S+ %S+ %S+') or loads
      marker = timed(loads .. ' ' .. id, math.min(2 * pause, ${LONGEST_TAKEOVER}))
    elseif key == entry and (not kind or kind == 'tagged') then
      if unusable == '' or (unusable ~= '*' and redis.sha1hex(text) ~= unusable) then
        return { redis.call('PTTL', entry), text }
      end
    end
  end
  if redis.call('EXISTS', writers) == 1 then
    return { -1, '\\0writing ' }
  end
  redis.call('SET', key, marker, 'PX', lease)
  return 0`,
});

/** The token includes the time, so a duplicate of this script that runs after an eviction issues a different one. */
export const ensureTagToken = script<
  [token: string | null],
  [tag: string, writers: string],
  [nonce: string, life: number]
>({
  name: 'cache.stamp',
  keys: ['tag', 'writers'],
  args: ['nonce', 'life'],
  uses: [READ, CLOCK, EXTEND],
  failsFast: true,
  bulky: true,
  body: `
  if redis.call('EXISTS', writers) == 1 then
    return { false }
  end
  local token = read(tag)
  if token then
    extend(tag, life)
  else
    token = integer(now_us()) .. nonce
    redis.call('SET', tag, token, 'PX', life)
  end
  return { token }`,
});

export const isHeld = script<number, [lock: string], []>({
  name: 'cache.clearing',
  keys: ['lock'],
  args: [],
  failsFast: true,
  bulky: true,
  body: `
  return redis.call('EXISTS', lock)`,
});

export const renewFill = script<
  number,
  [entry: string, beside: string],
  [id: string, kept: string, lease: number]
>({
  name: 'cache.renew',
  keys: ['entry', 'beside'],
  args: ['id', 'kept', 'lease'],
  uses: [READ, MAY_STORE, MARKER_KEY],
  bulky: true,
  batchSize: RENEWAL_BATCH_SIZE,
  body: `
  local key = marker_key(entry, beside, id, kept)
  return key and redis.call('PEXPIRE', key, lease) or 0`,
});

/** Removes the fill's marker. It stores the value, or empties the entry if `ttl` is 0, or neither if that is ''. */
export const endFill = script<
  number,
  [entry: string, beside: string],
  [id: string, kept: string, text: string, ttl: number | '', tag: string]
>({
  name: 'cache.store',
  keys: ['entry', 'beside'],
  args: ['id', 'kept', 'text', 'ttl', 'tag'],
  uses: [READ, MAY_STORE, MARKER_KEY, REPLACE, ANNOUNCE, WAKE],
  bulky: true,
  failsFast: true,
  body: `
  local key = marker_key(entry, beside, id, kept)
  if not key then
    return 0
  end
  if ttl == '' then
    redis.call('DEL', key)
  elseif ttl == '0' then
    redis.call('DEL', entry, key)
  else
    replace(entry, text, ttl)
    if key ~= entry then
      redis.call('DEL', key)
    end
  end
  wake(tag, '0')
  return 1`,
});

export const beginWrite = script<
  number,
  [entry: string, writers: string],
  [holder: string, marker: string, life: number]
>({
  name: 'cache.mark',
  keys: ['entry', 'writers'],
  args: ['holder', 'marker', 'life'],
  bulky: true,
  needsReplicas: (marked) => marked === 1,
  body: `
  if redis.call('HEXISTS', writers, holder .. ':write') == 0 then
    return 0
  end
  redis.call('SET', entry, marker, 'PX', life)
  return 1`,
});

/**
 * Stores the text if nothing has disturbed the write, and otherwise empties the entry. Emptying is
 * always safe, so a repeated or late run can only cost a miss. Replicas must confirm it: renewals are
 * not confirmed, so a new master may have let the lock lapse and a reader store the old row.
 * `wasHidden` says that the marker was still in place, so nobody can have read a value during the write.
 */
export const endWrite = script<
  [stored: number, wasHidden: number],
  [entry: string, writers: string],
  [holder: string, marker: string, text: string, ttl: number]
>({
  name: 'cache.put',
  keys: ['entry', 'writers'],
  args: ['holder', 'marker', 'text', 'ttl'],
  uses: [READ, EMPTY, REPLACE],
  bulky: true,
  needsReplicas: () => true,
  body: `
  local current = read(entry)
  local was_hidden = current == marker and 1 or 0
  local undisturbed = current == marker or current == text
  if ttl ~= '0' and undisturbed and redis.call('HEXISTS', writers, holder .. ':write') == 1 then
    replace(entry, text, ttl)
    return { 1, was_hidden }
  end
  empty(entry)
  return { 0, was_hidden }`,
});

export const evictEntry = script<number, [entry: string], [tag: string]>({
  name: 'cache.evict',
  keys: ['entry'],
  args: ['tag'],
  bulky: true,
  uses: [EMPTY, ANNOUNCE, WAKE],
  needsReplicas: () => true,
  body: `
  empty(entry)
  wake(tag, '0')
  return 1`,
});
