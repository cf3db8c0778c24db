import { ignore } from '../../core/clock.js';
import type { Keys } from '../../core/keys.js';
import { script } from '../../core/redis/script.js';
import { ANNOUNCE, CLOCK, READ_COUNTER } from '../../core/redis/shared.lua.js';
import type { Transport } from '../../core/redis/transport.js';

/** Goes before each of our messages, on our own channel, to tell them from Java's. */
export const OURS = 'ours';

/** Where one latch's count is kept. */
export interface LatchStore {
  readonly channels: readonly [own: string, java: string];
  trySet(count: number): Promise<boolean>;
  countDown(): Promise<void>;
  delete(): Promise<boolean>;
  /** `opening` changes each time the latch is seen to open. It is empty if that is not on record. */
  read(): Promise<[count: number, opening: string]>;
}

/**
 * The latch is Java's: a string with the count, absent when open. `opening` is ours. It changes each
 * time the latch is seen to open, which tells a waiter of an opening that was over before it looked.
 */
const OPENING = `${CLOCK}${ANNOUNCE}${READ_COUNTER}
local function note_opening(opening, channel, message)
  local last = tonumber(redis.call('GET', opening) or 0)
  redis.call('SET', opening, integer(math.max(last + 1, now_us())), 'PX', 60000)
  announce(opening, '${OURS}')
  announce(channel, message)
end

local function open(latch, opening, channel)
  redis.call('DEL', latch)
  note_opening(opening, channel, '0')
end`;

type LatchKeys = [latch: string, opening: string];

const setCount = script<number, LatchKeys, [count: number, channel: string]>({
  name: 'latch.set',
  keys: ['latch', 'opening'],
  args: ['count', 'channel'],
  uses: [OPENING],
  deduplicated: true,
  // A count that a failover loses would open the latch early.
  needsReplicas: (set) => set === 1,
  body: `
  if (read_counter(latch) or 0) > 0 then
    return 0
  elseif count ~= '0' then
    -- Java may have opened it, and notes nothing.
    note_opening(opening, channel, '1')
    redis.call('SET', latch, count)
  end
  return 1`,
});

const countDown = script<number, LatchKeys, [channel: string]>({
  name: 'latch.countDown',
  keys: ['latch', 'opening'],
  args: ['channel'],
  uses: [OPENING],
  deduplicated: true,
  releases: true,
  body: `
  if read_counter(latch) and redis.call('DECR', latch) <= 0 then
    open(latch, opening, channel)
  end
  return 1`,
});

const deleteLatch = script<number, LatchKeys, [channel: string]>({
  name: 'latch.delete',
  keys: ['latch', 'opening'],
  args: ['channel'],
  uses: [OPENING],
  deduplicated: true,
  body: `
  if not read_counter(latch) then
    return 0
  end
  open(latch, opening, channel)
  return 1`,
});

const readLatch = script<[count: number, opening: string], LatchKeys, []>({
  name: 'latch.read',
  keys: ['latch', 'opening'],
  args: [],
  uses: [READ_COUNTER],
  body: `
  return { math.max(0, read_counter(latch) or 0), redis.call('GET', opening) or '' }`,
});

export function redisLatch(transport: Transport, keys: Keys, name: string): LatchStore {
  const latch = keys.main(name);
  const opening = keys.own('opening', latch);
  const javaChannel = `${keys.prefix}redisson_countdownlatch__channel__${keys.javaLatchTag(latch)}`;
  return {
    channels: [opening, javaChannel],
    trySet: async (count) => (await transport.run(setCount, [latch, opening], [count, javaChannel])) === 1,
    countDown: () => transport.run(countDown, [latch, opening], [javaChannel]).then(ignore),
    delete: async () => (await transport.run(deleteLatch, [latch, opening], [javaChannel])) === 1,
    read: () => transport.run(readLatch, [latch, opening], []),
  };
}
