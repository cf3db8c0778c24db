import { expect, test } from '@jest/globals';
import { useRedis } from '../support/use-redis.js';
import { watchWaits, withoutPolling } from './waiting.js';

const redis = useRedis('standalone');
const stillWaiting = watchWaits(redis, { name: 'car-park' });
withoutPolling();

test('stillWaiting is false for a call whose wake-up is still on its way', async () => {
  const spaces = redis.client().getSemaphore('car-park');
  for (let round = 0; round < 10; round++) {
    const wait = spaces.acquire();
    expect(await stillWaiting(wait)).toBe(true);
    await redis.admin.multi().incr('car-park').publish('redisson_sc:{car-park}', '1').exec();
    expect(await stillWaiting(wait)).toBe(false);
  }
});
