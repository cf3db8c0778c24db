import { expect, it } from '@jest/globals';
import { ENDLESS, keepNear, nearOptions } from '../cache/near-support.js';
import { until } from '../support/until.js';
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

it('drops its copy for a writer of the released version', async () => {
  const released = await redis.spawn(RELEASED);
  const cache = redis.client().getCache('rows', nearOptions({ lease: ENDLESS }));
  await keepNear(cache, 'key', 'old');
  await released.run('cache', 'putAfter', 'rows', 'key', { value: 'new' });
  expect(await cache.get('key')).toBe('new');
});

it('waits for the released version to drop its copy', async () => {
  const released = await redis.spawn(RELEASED);
  const read = () =>
    released.run<{ near: boolean }>('readNear', 'rows', 'key', nearOptions({ lease: ENDLESS }));
  const cache = redis.client().getCache('rows', { ttl: '1h' });
  await cache.putAfter('key', () => 'old');
  await until(async () => (await read()).near);
  await cache.putAfter('key', () => 'new');
  expect(await read()).toMatchObject({ value: 'new' });
});

it.each([
  [RELEASED, 'released/jobs.js'],
  ['released/jobs.js', RELEASED],
])('after a flush, the copy of %s is dropped for a write of %s', async (holding, writing) => {
  const [holder, writer] = await Promise.all([redis.spawn(holding), redis.spawn(writing)]);
  const read = () =>
    holder.run<{ near: boolean }>('readNear', 'rows', 'key', nearOptions({ lease: ENDLESS }));
  await holder.run('cache', 'putAfter', 'rows', 'key', { value: 'old' });
  await until(async () => (await read()).near);
  await Promise.all((await redis.topology.masters()).map(({ admin }) => admin.flushall()));
  await writer.run('cache', 'putAfter', 'rows', 'key', { value: 'new' });
  expect(await read()).toMatchObject({ value: 'new' });
});
