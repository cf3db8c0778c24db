import { Script } from '../core/redis/script.js';

/** The most that one look returns. It picks holders at random, so that repeated looks find them all. */
const SAMPLE = 1000;

/** The lock's fields, and the first tickets in its queue. */
export const sampleLock = new Script<string[], [lock: string, queue: string], []>({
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

export const samplePermits = new Script<string[], [holds: string], []>({
  name: 'presence.samplePermits',
  keys: ['holds'],
  args: [],
  body: `
  return redis.call('ZRANDMEMBER', holds, ${SAMPLE})`,
});
