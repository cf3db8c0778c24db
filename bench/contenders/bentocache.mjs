import { BentoCache, bentostore } from 'bentocache';
import { memoryDriver } from 'bentocache/drivers/memory';
import { redisBusDriver, redisDriver } from 'bentocache/drivers/redis';

export async function open(connection) {
  const store = bentostore()
    .useL1Layer(memoryDriver({ maxItems: 10_000 }))
    .useL2Layer(redisDriver({ connection }))
    .useBus(redisBusDriver({ connection }));
  const cache = new BentoCache({ default: 'products', stores: { products: store }, ttl: '1h' }).use();
  return {
    cache(factory) {
      const read = (key) => cache.getOrSet({ key, factory });
      return { fill: read, read, write: (key, value) => cache.set({ key, value }) };
    },
  };
}
