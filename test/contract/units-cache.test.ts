import { describe, expect, test } from '@jest/globals';
import { type Cache, detached, unitOfWork } from 'nestjs-redisson';
import { range } from '../locks/helpers.js';
import { useRedis } from '../locks/use-redis.js';
import { deferred } from '../support/until.js';
import { useBackends } from './backends.js';

const redis = useRedis();

const writes: Record<string, (cache: Cache<number>, key: string) => Promise<unknown>> = {
  putAfter: (cache, key) => cache.putAfter(key, () => 1),
  evictAfter: (cache, key) => cache.evictAfter(key, () => {}),
  evict: (cache, key) => cache.evict(key),
};

describe.each(useBackends(redis))('the cache in a unit of work on $backend', (on) => {
  const open = () => on.client().getCache<number>('prices', { ttl: '1m' });
  const outside = (cache: Cache<number>, row: number) => detached(() => cache.getOrLoad('a', () => row));

  test.each(Object.keys(writes))('%s hides the entry until the end, and leaves it empty', async (name) => {
    const [ours, theirs] = [open(), open()];
    for (const fails of [false, true]) {
      await theirs.putAfter('a', () => 100);
      const unit = unitOfWork(async () => {
        await unitOfWork(() => writes[name]!(ours, 'a'));
        expect([await outside(theirs, 100), await outside(theirs, 101)]).toEqual([100, 101]);
        if (fails) throw new Error('rolled back');
      });
      expect(await unit.catch((error: Error) => error.message)).toBe(fails ? 'rolled back' : undefined);
      expect([await theirs.get('a'), await outside(theirs, 200), await ours.get('a')]).toEqual([
        undefined,
        200,
        200,
      ]);
    }
  });

  test('serves hits, but neither stores a load nor waits for one', async () => {
    const cache = open();
    await cache.putAfter('hit', () => 5);
    const [loading, row] = [deferred(), deferred<number>()];
    const other = cache.getOrLoad('b', () => (loading.resolve(), row.promise));
    await loading.promise;
    const read = (key: string) => cache.getOrLoad(key, () => 1);
    expect(await unitOfWork(() => Promise.all(['hit', 'a', 'b'].map(read)))).toEqual([5, 1, 1]);
    row.resolve(100);
    expect([await other, await cache.get('a'), await cache.get('b')]).toEqual([100, undefined, 100]);
  });

  test('voids a load that began before the write', async () => {
    const [ours, theirs] = [open(), open()];
    const [loading, row] = [deferred(), deferred<number>()];
    const early = theirs.getOrLoad('a', () => (loading.resolve(), row.promise));
    await loading.promise;
    await unitOfWork(async () => {
      await ours.evict('a');
      row.resolve(100);
      await early;
      expect(await detached(() => theirs.get('a'))).toBeUndefined();
    });
  });

  test('clear() serves the unit no hit afterwards, and runs again at the end', async () => {
    const cache = open();
    await unitOfWork(async () => {
      await cache.clear();
      await outside(cache, 100);
      expect(await cache.getOrLoad('a', () => 200)).toBe(200);
    });
    expect(await cache.get('a')).toBeUndefined();
  });

  test('lets two units write the same keys in opposite orders, hidden until the last ends', async () => {
    const [first, second] = [open(), open()];
    await unitOfWork(async () => {
      await first.evict('a');
      await detached(() => unitOfWork(() => second.evict('b').then(() => second.evict('a'))));
      await first.evict('b');
      expect([await outside(second, 100), await outside(second, 101)]).toEqual([100, 101]);
    });
    expect([await outside(second, 200), await outside(second, 201)]).toEqual([200, 200]);
  });

  test('does not wait for ever for a writer that waits for its row, nor keep what that writer returns', async () => {
    const [ours, theirs] = [open(), open()];
    const [writing, rowFree] = [deferred(), deferred<number>()];
    const writer = theirs.putAfter('a', () => (writing.resolve(), rowFree.promise));
    await writing.promise;
    await unitOfWork(() => ours.evict('a'));
    rowFree.resolve(300);
    await writer;
    expect(await ours.get('a')).toBeUndefined();
  });

  test('keeps the entry hidden for a write that outlives the unit', async () => {
    const cache = open();
    const [writing, written] = [deferred(), deferred()];
    const { write } = await unitOfWork(async () => {
      const started = cache.evictAfter('a', () => (writing.resolve(), written.promise));
      await writing.promise;
      return { write: started };
    });
    await outside(cache, 100);
    written.resolve();
    await write;
    expect(await outside(cache, 200)).toBe(200);
  });

  test('stores what a put around the unit returns, and a bad value does not fail a commit', async () => {
    const cache = open();
    const commit = (value) => () =>
      unitOfWork(({ confirm }) =>
        cache
          .evict('a')
          .then(confirm)
          .then(() => value),
      );
    const codec = { encode: () => JSON.stringify(1n), decode: Number };
    await on.client().getCache<number>('prices', { ttl: '1m', codec }).putAfter('a', commit(1));
    expect(on.logs.join()).toContain('has committed');
    await cache.putAfter('b', commit(2));
    expect([await cache.get('a'), await cache.get('b')]).toEqual([undefined, 2]);
  });

  test('writes many keys and leaves nothing behind', async () => {
    const cache = open();
    await unitOfWork(({ confirm }) => Promise.all(range(500).map((key) => cache.evict(key))).then(confirm));
    expect(await on.keys()).toEqual([]);
  });
});
