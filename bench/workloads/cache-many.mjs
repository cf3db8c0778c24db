import { randomUUID } from 'node:crypto';
import { OURS } from '../contenders/index.mjs';
import { now } from '../harness/probes.mjs';
import { PRODUCT } from './cache.mjs';
import { times } from './shared.mjs';

/** The loader answers at once, so these are the cache's own costs. */
export const cacheMany = {
  name: 'cache-many',
  title: 'Latency, `getOrLoadMany` with half the keys missing',
  contenders: [OURS],
  metrics: ['inARow', 'batch', 'speedUp', 'thousandKeys', 'tenThousandKeys', 'growth'],
  latency: true,
  createJobs(contender) {
    let loads = 0;
    const { read, readMany } = contender.cache(async () => {
      loads++;
      return PRODUCT;
    });
    async function time(count, readAll) {
      const start = randomUUID();
      const keys = times(count, (index) => `${start}:${index}`);
      await readMany(keys.filter((_, index) => index % 2 === 0));
      loads = 0;
      const began = now();
      await readAll(keys);
      const elapsed = now() - began;
      await readMany(keys);
      if (loads !== count / 2) throw new Error(`${loads} of ${count} keys were loaded`);
      return elapsed;
    }
    return {
      inARow: (count) =>
        time(count, async (keys) => {
          for (const key of keys) await read(key);
        }),
      batch: (count) => time(count, readMany),
    };
  },
  async sample({ workers: [worker] }) {
    const inARow = await worker.call('inARow', 100);
    const batch = await worker.call('batch', 100);
    const thousandKeys = await worker.call('batch', 1000);
    const tenThousandKeys = await worker.call('batch', 10_000);
    const growth = tenThousandKeys / thousandKeys;
    return { inARow, batch, speedUp: inARow / batch, thousandKeys, tenThousandKeys, growth };
  },
};
