import { describe, expect, test } from '@jest/globals';
import { type Cache, detached, InvalidArgumentError, unitOfWork } from 'nestjs-redisson';
import { HOUR, mustNotLoad, stalled } from '../cache/support.js';
import { useRedis } from '../locks/use-redis.js';
import { deferred } from '../support/until.js';
import { useBackends } from './backends.js';

const redis = useRedis();
const TAGS = { tags: ['product:1', 'product:2'] };

type Around = <R>(cache: Cache, write: () => R | Promise<R>) => Promise<R>;

const arounds: [string, Around][] = [
  ['evictTagsAfter', (cache, write) => cache.evictTagsAfter(['other', 'product:2'], write)],
  ['clearAfter', (cache, write) => cache.clearAfter(write)],
];
const changes: [string, (cache: Cache) => Promise<unknown>][] = [
  ['evictTags', (cache) => cache.evictTags(['product:1'])],
  ['evictTagsAfter', (cache) => cache.evictTagsAfter('product:2', () => {})],
  ['clearAfter', (cache) => cache.clearAfter(() => {})],
  ['clear', (cache) => cache.clear()],
  ['evict', (cache) => cache.evict('page')],
];

describe.each(useBackends(redis))('tags on $backend', (on) => {
  const open = (name = 'lists') => on.client().getCache(name, HOUR);
  const read = (cache: Cache, row: string) => detached(() => cache.getOrLoad('page', () => row, TAGS));

  describe.each(changes)('once %s has returned', (_, change) => {
    test.each(['getOrLoad', 'putAfter'] as const)(
      'what %s stored is gone for every reader',
      async (method) => {
        const cache = open();
        await cache[method]('page', () => 'old', TAGS);
        expect([await read(cache, 'loaded'), await cache.get('page')]).toEqual(['old', 'old']);
        await change(open());
        expect([await cache.get('page'), await cache.get('page', TAGS)]).toEqual([undefined, undefined]);
        expect([await read(cache, 'new'), await read(cache, 'loaded')]).toEqual(['new', 'new']);
      },
    );

    test('a load or a put that it overtook is not served', async () => {
      const cache = open();
      for (const method of ['getOrLoad', 'putAfter'] as const) {
        const work = stalled(() => 'old');
        const slow = cache[method]('page', work.run, TAGS);
        await work.started;
        await change(open());
        work.finish();
        expect([await slow, await cache.get('page')]).toEqual(['old', undefined]);
      }
    });

    test('a reader does not wait for that load, and its newer value stays', async () => {
      const cache = open();
      const load = stalled(() => 'old');
      const slow = cache.getOrLoad('page', load.run, TAGS);
      await load.started;
      const earlier = read(cache, 'new');
      await change(open());
      expect(await read(cache, 'new')).toBe('new');
      load.finish();
      await Promise.all([slow, earlier]);
      expect(await cache.getOrLoad('page', mustNotLoad, TAGS)).toBe('new');
    });
  });

  describe.each(arounds)('%s', (_, around) => {
    test('hides the entry during the write, stores nothing, and returns the result', async () => {
      const [ours, theirs] = [open(), open()];
      await read(theirs, 'cached');
      const seen = await around(ours, async () => [
        await detached(() => theirs.get('page')),
        await read(theirs, 'first'),
        await detached(() => theirs.putAfter('page', () => 'put', TAGS)),
        await ours.getOrLoad('page', () => 'uncommitted', TAGS),
        await read(theirs, 'second'),
        await detached(() => theirs.get('page')),
      ]);
      expect(seen).toEqual([undefined, 'first', 'put', 'uncommitted', 'second', undefined]);
      expect([await read(theirs, 'new'), await ours.get('page')]).toEqual(['new', 'new']);
    });

    test('leaves the entry empty when the write throws', async () => {
      const cache = open();
      await read(cache, 'old');
      const error = new Error('constraint violated');
      await expect(around(cache, () => Promise.reject(error))).rejects.toBe(error);
      expect([await read(cache, 'new'), await cache.get('page')]).toEqual(['new', 'new']);
    });

    test('lets writers overlap, and hides the entry until the last has ended', async () => {
      const cache = open();
      const write = stalled(() => {});
      const slow = around(open(), write.run);
      await write.started;
      await around(open(), () => {});
      expect([await read(cache, 'old'), await cache.get('page')]).toEqual(['old', undefined]);
      write.finish();
      await slow;
    });
  });

  test.each(changes.slice(0, 4))('%s in a unit of work hides the entry until the end', async (_, change) => {
    const [ours, theirs] = [open(), open()];
    for (const fails of [false, true]) {
      await read(theirs, 'cached');
      const unit = unitOfWork(async () => {
        await change(ours);
        const inside = await ours.getOrLoad('page', () => 'uncommitted', TAGS);
        expect([inside, await read(theirs, 'a'), await read(theirs, 'b')]).toEqual(['uncommitted', 'a', 'b']);
        if (fails) throw new Error('rolled back');
      });
      expect(await unit.catch((error: Error) => error.message)).toBe(fails ? 'rolled back' : undefined);
      expect([await theirs.get('page'), await read(theirs, 'new'), await ours.get('page')]).toEqual([
        undefined,
        'new',
        'new',
      ]);
    }
  });

  test('a unit of work is served the entries whose tags it has not written', async () => {
    const cache = open();
    await read(cache, 'cached');
    await unitOfWork(async () => {
      await cache.evictTags('product:3');
      expect(await cache.getOrLoad('page', mustNotLoad, TAGS)).toBe('cached');
    });
  });

  test('a tag belongs to its cache, and is neither a key nor a pattern', async () => {
    const cache = open();
    await cache.getOrLoad('product:1', () => 'row');
    await cache.getOrLoad('odd', () => 'odd', { tags: [7, '}{\n"', '%7D'] });
    await read(cache, 'page');
    await open('other').evictTags('product:1');
    await cache.evictTags(['page', 'odd', '}', 'product:*']);
    await cache.evictTags([]);
    expect(await Promise.all(['product:1', 'odd', 'page'].map((key) => cache.get(key)))).toEqual([
      'row',
      'odd',
      'page',
    ]);
    await cache.evictTags(['product:1', '7']);
    expect(await Promise.all(['product:1', 'odd', 'page'].map((key) => cache.get(key)))).toEqual([
      'row',
      undefined,
      undefined,
    ]);
    expect(on.logs).toEqual([expect.stringMatching(/"product:\*".*no wildcard.*tags/)]);
  });

  test("an entry that lacks one of the reader's tags is loaded again", async () => {
    const cache = open();
    await cache.getOrLoad('page', () => 'untagged');
    expect(await cache.getOrLoad('page', () => 'one tag', { tags: ['product:1'] })).toBe('one tag');
    expect(await read(cache, 'both tags')).toBe('both tags');
    expect(await cache.getOrLoad('page', mustNotLoad)).toBe('both tags');
    await cache.evictTags('product:2');
    expect(await cache.getOrLoad('page', () => 'new', { tags: ['product:1'] })).toBe('new');
  });

  test('one load serves many readers in two clients', async () => {
    let loads = 0;
    const gate = deferred();
    const load = () => (loads++, gate.promise.then(() => 'page'));
    const reads = [open(), open()].flatMap((cache) =>
      Array.from({ length: 20 }, () => cache.getOrLoad('page', load, TAGS)),
    );
    setTimeout(gate.resolve, 100);
    expect([await Promise.all(reads), loads]).toEqual([Array(40).fill('page'), 1]);
  });

  test('an entry may have 1,000 tags, and a write may evict as many', async () => {
    const cache = open();
    const tags = Array.from({ length: 1000 }, (_, tag) => tag);
    await cache.getOrLoad('page', () => 'old', { tags });
    expect(await cache.get('page')).toBe('old');
    await cache.evictTagsAfter(tags, () => {});
    expect(await cache.get('page')).toBeUndefined();
  });

  test('a bad tag is refused before anything runs', async () => {
    const cache = open();
    for (const tags of [
      [NaN],
      [undefined],
      [{}],
      null,
      Array.from({ length: 1001 }, (_, tag) => tag),
    ] as never[]) {
      await expect(cache.getOrLoad('a', mustNotLoad, { tags })).rejects.toThrow(/tag/);
      await expect(cache.evictTagsAfter(tags, mustNotLoad)).rejects.toThrow(InvalidArgumentError);
    }
    await expect(cache.getOrLoad('a', mustNotLoad, { tag: 'a' } as never)).rejects.toThrow(/no option "tag"/);
  });
});
