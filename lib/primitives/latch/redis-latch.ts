import { ignore } from '../../core/clock.js';
import type { Keys } from '../../core/keys.js';
import type { Transport } from '../../core/redis/transport.js';
import { countDown, deleteLatch, readLatch, setCount } from './latch.lua.js';
import type { LatchStore } from './store.js';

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
