import { describe, expect, jest, test } from '@jest/globals';
import { InvalidArgumentError, unitOfWork } from 'nestjs-redisson';
import { HOUR, mustNotLoad, stalled } from '../cache/support.js';
import { useRedis } from '../support/use-redis.js';
import { useBackends } from './backends.js';

const redis = useRedis();
const range = (from: number, to: number) => Array.from({ length: to - from }, (_, index) => from + index);
const rows = (keys: number[]) => new Map(keys.map((key) => [key, `row ${key}`]));
const names = (keys: number[]) => keys.map((key) => `row ${key}`);

describe.each(useBackends(redis))('getOrLoadMany on $backend', (on) => {
  const open = (options = {}) => on.client().getCache<string>('products', { ...HOUR, ...options });

  test.each([{}, { near: { maxEntries: 10 } }])(
    'loads the missing keys once, in order: %j',
    async (options) => {
      const cache = open(options);
      await cache.putAfter(2, () => 'put');
      const load = jest.fn(
        async (_missing: number[]) =>
          new Map([
            ['3', 'three'],
            [9, 'nine'],
            [8, 'unasked'],
          ] as never),
      );
      const values = ['nine', 'put', undefined, 'three', 'nine'];
      expect(await cache.getOrLoadMany([9, 2, 4, 3, 9], load as never)).toEqual(values);
      expect(await cache.getOrLoadMany([9, 2, 4, 3, 9], load as never)).toEqual(values);
      expect(load.mock.calls).toEqual([[[9, 4, 3]], [[4]]]);
      expect([await cache.get(8), await cache.getOrLoadMany([], mustNotLoad)]).toEqual([undefined, []]);
    },
  );

  test('stores no key that a write, a tag or a clear has overtaken', async () => {
    const [cache, writer] = [open(), open()];
    for (const [change, left] of [
      [() => writer.evict(1), [undefined, 'row 2']],
      [() => writer.putAfter(2, () => 'put'), ['row 1', 'put']],
      [() => writer.evictTags('t'), [undefined, undefined]],
      [() => writer.clear(), [undefined, undefined]],
    ] as const) {
      await cache.clear();
      const load = stalled(() => rows([1, 2]));
      const batch = cache.getOrLoadMany([1, 2], load.run, { tags: ['t'] });
      await load.started;
      await change();
      load.finish();
      expect([await batch, await cache.get(1), await cache.get(2)]).toEqual([names([1, 2]), ...left]);
    }
  });

  test('stores nothing inside a unit or a write, nor a key that is being written', async () => {
    const cache = open();
    await unitOfWork(() => cache.getOrLoadMany([1], rows));
    await cache.clearAfter(() => cache.getOrLoadMany([1], rows));
    const write = stalled(() => {});
    const writing = open().evictAfter(2, write.run);
    await write.started;
    expect(await cache.getOrLoadMany([2, 3], rows)).toEqual(names([2, 3]));
    expect(await Promise.all([1, 2, 3].map((key) => cache.get(key)))).toEqual([
      undefined,
      undefined,
      'row 3',
    ]);
    write.finish();
    await writing;
  });

  test('overlapping batches in opposite orders each load once, and no key twice', async () => {
    const [one, other] = [open(), open()];
    for (let base = 0; base < 2000; base += 200) {
      const keys = [range(base, base + 30), range(base + 10, base + 40).reverse()];
      const load = jest.fn(rows);
      const values = await Promise.all([
        one.getOrLoadMany(keys[0]!, load),
        other.getOrLoadMany(keys[1]!, load),
      ]);
      expect(values).toEqual(keys.map(names));
      expect(load).toHaveBeenCalledTimes(2);
      expect(load.mock.calls.flat(2)).toHaveLength(40);
    }
  });

  test("waits for a single read's load, and serves single reads with its own", async () => {
    const [one, other] = [open(), open()];
    const single = stalled(() => 'single');
    const first = one.getOrLoad(2, single.run);
    await single.started;
    const many = stalled(() => rows([1, 3]));
    const load = jest.fn(many.run);
    const batch = other.getOrLoadMany([3, 2, 1], load);
    single.finish();
    await many.started;
    const joined = one.getOrLoad(3, mustNotLoad);
    many.finish();
    expect([await first, await batch, await joined]).toEqual([
      'single',
      ['row 3', 'single', 'row 1'],
      'row 3',
    ]);
    expect(load.mock.calls).toEqual([[[3, 1]]]);
  });

  test('lets its loader read its own keys', async () => {
    const cache = open();
    const load = async (keys: number[]) => new Map([[1, (await cache.getOrLoadMany(keys, rows))[0]!]]);
    expect(await cache.getOrLoadMany([1], load)).toEqual(['row 1']);
  });

  test('leaves nothing behind when its loader throws or returns no Map', async () => {
    const cache = open();
    await expect(cache.getOrLoadMany([1, 2], mustNotLoad)).rejects.toThrow('The loader ran');
    await expect(cache.getOrLoadMany([1, 2], names as never)).rejects.toThrow(/a Map from key to value/);
    expect(await on.keys()).toEqual([]);
  });

  test('takes 10,000 keys, and refuses more or bad ones before it reads', async () => {
    const cache = on
      .client({ lockWatchdogTimeout: '30s', commandTimeout: '30s' })
      .getCache<string>('products', HOUR);
    const keys = range(0, 10_000);
    const load = jest.fn(rows);
    expect(await cache.getOrLoadMany(keys, load)).toEqual(names(keys));
    expect(load).toHaveBeenCalledTimes(1);
    expect(await cache.getOrLoadMany(keys, mustNotLoad)).toEqual(names(keys));
    await expect(cache.getOrLoadMany([...keys, -1], mustNotLoad)).rejects.toThrow('at most 10,000');
    for (const bad of ['ab', new Set([1]), [1, undefined], [{}], Array(2)])
      await expect(cache.getOrLoadMany(bad as never, mustNotLoad)).rejects.toThrow(InvalidArgumentError);
  });
});
