import type { LatchStore } from '../primitives/latch/store.js';
import type { SemaphoreStore } from '../primitives/semaphore/semaphore.js';
import type { Memory } from './memory.js';

export function memorySemaphore(memory: Memory, name: string): SemaphoreStore {
  const channel = `semaphore ${name}`;
  let count: number | undefined;
  const set = (next: number | undefined): true => {
    count = next;
    memory.publish(channel);
    return true;
  };
  const add = (permits: number): boolean =>
    Math.abs((count ?? 0) + permits) < 2 ** 31 && set((count ?? 0) + permits);
  return {
    channel,
    trySet: async (permits) => count === undefined && set(permits),
    take: async (permits) => (count === undefined || count < permits ? -1 : (count -= permits)),
    add: async (permits) => add(permits),
    giveBack: add,
    async drain() {
      const free = Math.max(0, count ?? 0);
      if (free > 0) count = 0;
      return free;
    },
    count: async () => count ?? 0,
    delete: async () => count !== undefined && set(undefined),
  };
}

export function memoryLatch(memory: Memory, name: string): LatchStore {
  const channel = `latch ${name}`;
  let count = 0;
  let openings = 0;
  const open = (): true => {
    count = 0;
    openings++;
    memory.publish(channel);
    return true;
  };
  return {
    channels: [channel, channel],
    async trySet(next) {
      if (count > 0) return false;
      count = next;
      return true;
    },
    async countDown() {
      if (count > 0 && --count === 0) open();
    },
    delete: async () => count > 0 && open(),
    read: async () => [count, String(openings)],
  };
}
