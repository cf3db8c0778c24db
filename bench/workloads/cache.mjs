import { OURS } from '../contenders/index.mjs';
import { repeat, sampleThroughput, times } from './shared.mjs';

export const PRODUCT = {
  id: 4711,
  name: 'Stoneware teapot, 1.2 l',
  description: 'Glazed inside and out, with a steel strainer. Dishwasher safe.',
  price: { amount: 3490, currency: 'EUR' },
  tags: ['kitchen', 'tea', 'stoneware'],
  stock: 128,
};

class Product {
  constructor(id) {
    Object.assign(this, structuredClone(PRODUCT), { id, updatedAt: new Date(id) });
  }
}

const PAGE = { id: 1, items: times(100, (id) => new Product(id)) };

function hits(name, title, value) {
  return {
    name,
    title,
    contenders: [OURS, 'raw'],
    metrics: ['rate', 'redisCpu'],
    createJobs(contender) {
      const keys = times(64, (task) => `${name}:${task}`);
      let loads = 0;
      const { fill, read } = contender.cache(async () => {
        loads++;
        return value;
      });
      return {
        async run(seconds) {
          await Promise.all(keys.map((key) => fill(key)));
          loads = 0;
          const result = await repeat(keys.length, seconds, async (task) => {
            if ((await read(keys[task])).id !== value.id) throw new Error('the cache gave another value');
          });
          if (loads > 0) throw new Error(`${loads} reads were no hits`);
          return result;
        },
      };
    },
    sample: sampleThroughput,
  };
}

export const cache = hits('cache', 'Cache hits, 64 tasks on distinct keys', PRODUCT);
/** The raw commands give back plain objects, with text for each Date. */
export const cachePage = hits('cache-page', 'Cache hits of a page of 100 entities, 64 tasks', PAGE);
