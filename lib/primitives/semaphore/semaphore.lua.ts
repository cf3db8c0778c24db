import { script } from '../../core/redis/script.js';
import { ANNOUNCE, READ_COUNTER } from '../../core/redis/shared.lua.js';

// The semaphore is Java's: a string with the number of free permits, published whenever it grows.

/** Replies with the permits left, or -1 if there were too few. */
export const takePermits = script<number, [counter: string], [permits: number]>({
  name: 'semaphore.acquire',
  keys: ['counter'],
  args: ['permits'],
  uses: [READ_COUNTER],
  deduplicated: true,
  needsReplicas: (left) => left >= 0,
  body: `
  if (read_counter(counter) or 0) < tonumber(permits) then
    return -1
  end
  return redis.call('DECRBY', counter, permits)`,
});

/** Replies 0, and changes nothing, if the count would not fit Java's int. */
export const addPermits = script<number, [counter: string], [permits: number, channel: string]>({
  name: 'semaphore.add',
  keys: ['counter'],
  args: ['permits', 'channel'],
  uses: [READ_COUNTER, ANNOUNCE],
  deduplicated: true,
  releases: true,
  body: `
  if math.abs((read_counter(counter) or 0) + permits) >= 2 ^ 31 then
    return 0
  end
  local free = redis.call('INCRBY', counter, permits)
  if free > 0 then
    announce(channel, free)
  end
  return 1`,
});

export const setPermits = script<number, [counter: string], [permits: number, channel: string]>({
  name: 'semaphore.set',
  durable: true,
  keys: ['counter'],
  args: ['permits', 'channel'],
  uses: [READ_COUNTER, ANNOUNCE],
  deduplicated: true,
  body: `
  if read_counter(counter) then
    return 0
  end
  redis.call('SET', counter, permits)
  announce(channel, permits)
  return 1`,
});

/** A count below zero is a debt, and draining does not forgive it. */
export const drainPermits = script<number, [counter: string], []>({
  name: 'semaphore.drain',
  keys: ['counter'],
  args: [],
  uses: [READ_COUNTER],
  deduplicated: true,
  needsReplicas: (taken) => taken > 0,
  body: `
  local free = read_counter(counter) or 0
  if free <= 0 then
    return 0
  end
  redis.call('DECRBY', counter, free)
  return free`,
});

export const deleteSemaphore = script<number, [counter: string], []>({
  name: 'semaphore.delete',
  keys: ['counter'],
  args: [],
  uses: [READ_COUNTER],
  deduplicated: true,
  body: `
  return read_counter(counter) and redis.call('DEL', counter) or 0`,
});

export const countPermits = script<number, [counter: string], []>({
  name: 'semaphore.count',
  keys: ['counter'],
  args: [],
  uses: [READ_COUNTER],
  body: `
  return read_counter(counter) or 0`,
});
