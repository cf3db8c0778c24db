import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';

/** Connections and cached scripts count too. If they alone fill it, Redis refuses every write. */
const ROOM = 2_000_000;
const FILLER = 'x'.repeat(20_000);

/**
 * Makes the server evict, and fills it several times a second. Its LRU clock counts whole seconds, so hot
 * keys go too. Resolves to a function that ends the pressure and tells how many keys were evicted.
 */
export async function pressMemory(admin: Redis): Promise<() => Promise<number>> {
  const figure = async (name: string) =>
    Number(new RegExp(`^${name}:(\\d+)`, 'm').exec(await admin.info())![1]);
  await admin.config('SET', 'maxmemory-policy', 'allkeys-lru');
  await admin.config('SET', 'maxmemory-samples', 1);
  await admin.config('SET', 'maxmemory', (await figure('used_memory')) + ROOM);
  let isOver = false;
  const filling = (async () => {
    for (let count = 0; !isOver; count++) {
      await admin.set(`filler:${count}`, FILLER).catch(() => {});
      await sleep(4);
    }
  })();
  return async () => {
    isOver = true;
    await filling;
    await admin.config('SET', 'maxmemory', 0);
    await admin.config('SET', 'maxmemory-policy', 'noeviction');
    return figure('evicted_keys');
  };
}
