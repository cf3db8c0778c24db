import { Script } from '../../core/redis/script.js';
import { ANNOUNCE } from '../../core/redis/shared.lua.js';
import { MODE_OF, WAKE } from './hash.lua.js';
import type { LockState } from './resource.js';

export const readState = new Script<LockState, [lock: string], []>({
  name: 'lock.state',
  keys: ['lock'],
  args: [],
  uses: [MODE_OF],
  body: `
  local mode = mode_of(lock)
  local reads = mode == 'read' or (mode == 'write' and redis.call('HLEN', lock) > 2)
  return { mode, redis.call('PTTL', lock), reads and 1 or 0 }`,
});

/** Whether a hash is ours or Java's: the forms of the ids are those that `parseHolder` knows. */
const IS_LOCK = `
local function is_lock(hash)
  local fields = redis.call('HRANDFIELD', hash, 10, 'WITHVALUES')
  local holders = 0
  for i = 1, #fields, 2 do
    local id = string.gsub(fields[i], ':write$', '')
    local is_id = string.find(id, '^[^/]*/%d+/[%w_-]+/%d+/%d+$') or string.find(id, '^%x+%-%x+%-%x+%-%x+%-%x+:%-?%d+$')
    if is_id and string.find(fields[i + 1], '^%d+$') then
      holders = holders + 1
    elseif id ~= 'mode' then
      return false
    end
  end
  return holders > 0
end`;

/** Deletes the lock if its mode fits `side`. A second run would evict the next holder, hence `once`. */
export const forceUnlock = new Script<number, [lock: string, readers: string], [side: string, tag: string]>({
  name: 'lock.force',
  keys: ['lock', 'readers'],
  args: ['side', 'tag'],
  uses: [MODE_OF, IS_LOCK, ANNOUNCE, WAKE],
  once: true,
  body: `
  local mode = mode_of(lock)
  if mode == 'free' or (side ~= 'any' and (side == 'read') ~= (mode == 'read')) then
    return 0
  elseif mode ~= 'string' and not is_lock(lock) then
    error('WRONGTYPE it is a hash, but not a Redisson lock', 0)
  end
  redis.call('UNLINK', lock, readers)
  wake(tag, '1')
  return 1`,
});
