import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import { HOUR, stalled } from '../cache/support.js';
import { atRest } from '../support/at-rest.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { useBackends } from './backends.js';

const redis = useRedis();

describe.each(useBackends(redis))("waiting for another's load on $backend", (on) => {
  const open = () => on.client().getCache<string>('products', HOUR);

  /** Reads with a loader that throws. `depth` is the longest chain of loads that ran one after another. */
  async function failing(caches: ReturnType<typeof open>[], errorOf: (reader: number) => Error) {
    let [loads, depth, misses] = [0, 0, 0];
    const countMiss = () => misses++;
    const read = async (reader: number) => {
      // Some come while the first load is running.
      if (reader % 2 === 1) await until(() => loads > 0);
      const load = async (): Promise<string> => {
        const before = depth;
        loads++;
        // A load lasts until every reader has come, and every client has acted on it.
        await Promise.all([sleep(200), until(() => misses >= 25)]);
        await atRest(redis.topology);
        depth = Math.max(depth, before + 1);
        throw errorOf(reader);
      };
      return caches[reader % caches.length]!.getOrLoad('a', load).catch((error) => error.message);
    };
    subscribe('nestjs-redisson:cache-miss', countMiss);
    const messages = await Promise.all(Array.from({ length: 25 }, (_, reader) => read(reader))).finally(() =>
      unsubscribe('nestjs-redisson:cache-miss', countMiss),
    );
    return { messages, loads, depth };
  }

  test('25 readers of a loader that throws all fail with two loads', async () => {
    expect(await failing([open()], () => new Error('down'))).toEqual({
      messages: Array(25).fill('down'),
      loads: 2,
      depth: 2,
    });
  });

  test('on five clients they fail within three loads', async () => {
    const { messages, depth } = await failing(Array.from({ length: 5 }, open), () => new Error('down'));
    expect(messages).toEqual(Array(25).fill('down'));
    expect(depth).toBeLessThanOrEqual(3);
  });

  test.each([
    ['errors that differ', {}],
    ['answers', { status: 403 }],
  ])("nobody gets another's error among %s", async (_, fields) => {
    const { messages, depth } = await failing([open()], (reader) =>
      Object.assign(new Error(`${reader}`), fields),
    );
    expect(messages).toEqual(Array.from({ length: 25 }, (_, reader) => `${reader}`));
    expect(depth).toBeLessThanOrEqual(3);
  });

  test('one fresh load follows one that hangs, long before waitTime, and a slow first load still serves', async () => {
    const caches = [open(), open(), open()];
    const loads = {
      hung: [] as ReturnType<typeof stalled<string>>[],
      slow: [] as ReturnType<typeof stalled<string>>[],
    };
    const readers = (key: keyof typeof loads) =>
      [...caches, ...caches, ...caches].map((cache) =>
        cache.getOrLoad(key, () => {
          const number = loads[key].length;
          loads[key].push(stalled(() => `load ${number}`));
          return loads[key].at(-1)!.run();
        }),
      );
    const served = { hung: [] as string[], slow: [] as string[] };
    const all = (['hung', 'slow'] as const).flatMap((key) =>
      readers(key).map(async (read) => served[key].push(await read)),
    );
    await until(() => loads.hung.length === 2 && loads.slow.length === 2, { timeout: 10_000 });
    // Every other reader has been past the first wait by now, and must be backing off.
    await sleep(1200);
    loads.hung[1]!.finish();
    loads.slow[0]!.finish();
    await until(() => served.hung.length === 8 && served.slow.length >= 6);
    expect([new Set(served.hung), new Set(served.slow)]).toEqual([new Set(['load 1']), new Set(['load 0'])]);
    for (const load of [...loads.hung, ...loads.slow]) load.finish();
    await Promise.all(all);
    expect([loads.hung.length, loads.slow.length]).toEqual([2, 2]);
  });
});
