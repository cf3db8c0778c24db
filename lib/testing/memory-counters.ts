import type { LatchStore } from '../primitives/latch/store.js';
import type { LimiterStore, Rate } from '../primitives/rate-limiter/store.js';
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

/** @param charges When each permit was granted, by `Date`, which fake timers move. Undefined counts nothing. */
export function memoryLimiter(
  memory: Memory,
  name: string,
  rule: Rate,
  charges: number[] | undefined,
): LimiterStore {
  const { rate, per, burst } = rule;
  const capacity = burst ?? rate;
  /** When one more permit could be granted after these. */
  const nextAfter = (times: number[]): number => {
    if (burst === undefined) return (times.at(-rate) ?? -Infinity) + per;
    const paidOffAt = times.reduce((last, time) => Math.max(last, time) + per / rate, -Infinity);
    return paidOffAt - ((burst - 1) * per) / rate;
  };
  const waitFor = (permits: number): number => {
    if (memory.isBusy(name)) return Infinity;
    if (charges === undefined) return 0;
    const [times, start] = [[...charges], Date.now()];
    for (let permit = 0; permit < permits; permit++) times.push(Math.max(start, nextAfter(times)));
    return Math.ceil(times.at(-1)! - start - 1e-3);
  };
  const count = (): number => {
    let free = charges === undefined && !memory.isBusy(name) ? capacity : 0;
    while (free < capacity && waitFor(free + 1) <= 0) free++;
    return free;
  };
  return {
    async take(permits) {
      const wait = waitFor(permits);
      if (wait > 0) return wait === Infinity ? -per : -wait;
      for (let permit = 0; permit < permits; permit++) charges?.push(Date.now());
      memory.taken.push(name);
      return 0;
    },
    forecast: async (ahead, callers) =>
      callers.map(({ permits, patience }) => {
        const wait = waitFor(ahead + permits);
        if (wait > patience) return wait === Infinity ? per : wait;
        ahead += permits;
        return 0;
      }),
    count: async () => count(),
  };
}
