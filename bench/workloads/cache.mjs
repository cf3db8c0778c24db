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

export const cache = {
  name: 'cache',
  title: 'Cache hits, 64 tasks on distinct keys',
  contenders: [OURS, 'raw'],
  metrics: ['rate', 'redisCpu'],
  createJobs(contender) {
    const keys = times(64, (task) => `product:${task}`);
    let loads = 0;
    const { fill, read } = contender.cache(async () => {
      loads++;
      return PRODUCT;
    });
    return {
      async run(seconds) {
        await Promise.all(keys.map((key) => fill(key)));
        loads = 0;
        const result = await repeat(keys.length, seconds, async (task) => {
          if ((await read(keys[task])).id !== PRODUCT.id) throw new Error('the cache gave another value');
        });
        if (loads > 0) throw new Error(`${loads} reads were no hits`);
        return result;
      },
    };
  },
  sample: sampleThroughput,
};
