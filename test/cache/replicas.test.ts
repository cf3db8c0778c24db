import { expect, test } from '@jest/globals';
import { RedisUnavailableError } from 'nestjs-redisson';
import { useRedis } from '../support/use-redis.js';
import { HOUR, mustNotLoad } from './support.js';

const redis = useRedis('standalone', { replicas: 1 });

test('no change is acknowledged by a master whose replica has been promoted over it', async () => {
  const cache = redis.client({ replicaSync: { replicas: 1, timeout: 1000 } }).getCache('products', HOUR);
  const [replica] = await redis.topology.replicasOf(await redis.topology.masterOf(''));
  await cache.getOrLoad('b', () => 'old');

  const write = cache.evictAfter('a', () => replica!.admin.replicaof('NO', 'ONE'));
  await expect(write).rejects.toHaveProperty('detail', expect.stringMatching(/write has run.*replicas/));
  await Promise.all(
    [cache.evict('a'), cache.clear(), cache.putAfter('c', mustNotLoad)].map((change) =>
      expect(change).rejects.toThrow(RedisUnavailableError),
    ),
  );
});
