import { Script } from '../../core/redis/script.js';
import { ANNOUNCE } from '../../core/redis/shared.lua.js';
import { MODE_OF, WAKE } from './hash.lua.js';

export type StoredMode = 'free' | 'read' | 'write' | 'string';

/** `reads` is 1 if anyone reads, which a Java writer may do too. */
export const readState = new Script<[mode: StoredMode, ttl: number, reads: 0 | 1], [lock: string], []>({
  name: 'lock.state',
  keys: ['lock'],
  args: [],
  uses: [MODE_OF],
  body: `
  local mode = mode_of(lock)
  local reads = mode == 'read' or (mode == 'write' and redis.call('HLEN', lock) > 2)
  return { mode, redis.call('PTTL', lock), reads and 1 or 0 }`,
});

/** Deletes the lock if its mode fits `side`. A second run would evict the next holder, hence `once`. */
export const forceUnlock = new Script<number, [lock: string, readers: string], [side: string, tag: string]>({
  name: 'lock.force',
  keys: ['lock', 'readers'],
  args: ['side', 'tag'],
  uses: [MODE_OF, ANNOUNCE, WAKE],
  once: true,
  body: `
  local mode = mode_of(lock)
  if mode == 'free' or (side ~= 'any' and (side == 'read') ~= (mode == 'read')) then
    return 0
  end
  redis.call('UNLINK', lock, readers)
  wake(tag, '1')
  return 1`,
});
