import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import { ENDLESS, keepNear, nearOptions } from '../cache/near-support.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();
const RELEASED = 'released/released.jobs.js';

it('keeps a copy of what the released version stored, and drops it for a current writer', async () => {
  const released = await redis.spawn(RELEASED);
  await released.run('cache', 'putAfter', 'rows', 'key', { value: 'old' });
  const cache = redis.client().getCache('rows', nearOptions({ lease: ENDLESS }));
  await keepNear(cache, 'key', 'unused');
  expect(await cache.get('key')).toBe('old');
  await redis
    .client()
    .getCache('rows', { ttl: '1h' })
    .putAfter('key', () => 'new');
  expect(await cache.get('key')).toBe('new');
  expect(await released.run('cache', 'getOrLoad', 'rows', 'key', {})).toEqual({ value: 'new' });
});

it("serves a copy for at most maxAge after the released version's write", async () => {
  const maxAge = 2000;
  const released = await redis.spawn(RELEASED);
  const cache = redis.client().getCache('rows', nearOptions({ lease: ENDLESS, maxAge }));
  await keepNear(cache, 'key', 'old');
  await released.run('cache', 'putAfter', 'rows', 'key', { value: 'new' });
  await sleep(maxAge + 1);
  expect(await cache.get('key')).toBe('new');
});
