import { expect, test } from '@jest/globals';
import { useRedis } from '../support/use-redis.js';
import { FENCED_WRITE } from './jobs.js';
import { failureOf, holdKinds } from './primitives.js';

const LEASE = 2000;

const env = useRedis();
const spawnHolder = () => env.spawn('faults/jobs.js', { lockWatchdogTimeout: LEASE });

test('after the event loop was blocked past the lease, no hold or leader claims to be one', async () => {
  const worker = await spawnHolder();
  const forEachHold = <T>(value: T) => holdKinds.map(() => value);
  expect(await worker.run('holdAndBlock', env.name(), LEASE)).toEqual({
    before: [true, ...forEachHold(true)],
    after: [false, ...forEachHold(false)],
    aborted: forEachHold(true),
    releases: forEachHold('LOCK_LOST'),
  });
});

test('a fence refuses the write of a holder that was paused past its lease', async () => {
  const [name, row] = [env.name(), env.name('row')];
  const worker = await spawnHolder();
  const failure = failureOf(worker.run('writeFenced', name, row));
  await worker.event('holding');
  worker.pause();

  const hold = await env.client().getFencedLock(name).lock();
  expect(await env.admin.eval(FENCED_WRITE, 1, row, hold.fencingToken, 'fresh')).toBe(1);
  worker.resume();
  worker.signal('write');

  expect(await worker.event('written')).toBe(0);
  expect(await failure).toMatchObject({ code: 'LOCK_LOST' });
  expect(await env.admin.hget(row, 'value')).toBe('fresh');
  await expect(hold.release()).resolves.toBeUndefined();
});

test('a cache loader that was paused past its lease does not overwrite a later load', async () => {
  const name = env.name();
  const cache = env.client().getCache(name, { ttl: '1m' });
  const worker = await spawnHolder();
  const read = worker.run('readThroughCache', name);
  await worker.event('loading');
  worker.pause();

  expect(await cache.getOrLoad('key', () => 'new')).toBe('new');
  worker.resume();
  worker.signal('loaded');

  expect(await read).toBe('old');
  expect(await cache.get('key')).toBe('new');
});
