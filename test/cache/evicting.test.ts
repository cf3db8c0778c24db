import { describe, expect, test } from '@jest/globals';
import { type Cache, detached, unitOfWork } from 'nestjs-redisson';
import { useRedis } from '../support/use-redis.js';
import { HOUR, stalled } from './support.js';

const redis = useRedis('standalone');
const open = () => redis.client().getCache('products', HOUR);
const TAGS = { tags: ['t'] };

/** What a server short of memory may do at any moment. */
async function drop(pattern: string) {
  for (const key of await redis.keys(pattern)) await redis.admin.del(key);
}

test('a unit of work whose hiding lock is evicted fails its check before the commit', async () => {
  const cache = open();
  const unit = unitOfWork(async ({ confirm }) => {
    await cache.evictTags('t');
    await drop('*writers:*');
    await confirm();
  });
  await expect(unit).rejects.toMatchObject({ code: 'LOCK_LOST' });
});

describe.each([
  ['the entry', '*:cache:*'],
  ['the tag', '*:cache-tag:*'],
  ['the locks', '*writers:*'],
  ['every key', '*'],
])('when Redis evicts %s', (_, pattern) => {
  test('an entry whose tag was evicted stays a miss', async () => {
    const cache = open();
    await cache.getOrLoad('a', () => 'old', TAGS);
    await cache.evictTags('t');
    await cache.getOrLoad('b', () => 'gives the tag a new token', TAGS);
    await drop(pattern);
    expect([await cache.get('a'), await cache.getOrLoad('a', () => 'new', TAGS)]).toEqual([undefined, 'new']);
  });

  test.each(['evict', 'evictTags'] as const)('a load that %s overtook is not served', async (method) => {
    const cache = open();
    const load = stalled(() => 'old');
    const slow = cache.getOrLoad('a', load.run, TAGS);
    await load.started;
    await open()[method](method === 'evict' ? 'a' : 't');
    await drop(pattern);
    load.finish();
    expect([await slow, await cache.get('a')]).toEqual(['old', undefined]);
  });

  test.each<[string, (cache: Cache, write: () => Promise<unknown>) => Promise<unknown>, boolean]>([
    ['putAfter', (cache, write) => cache.putAfter('a', write, TAGS), true],
    ['evictAfter', (cache, write) => cache.evictAfter('a', write), true],
    ['evictTagsAfter', (cache, write) => cache.evictTagsAfter('t', write), false],
    ['clearAfter', (cache, write) => cache.clearAfter(write), false],
    ['a unit', (cache, write) => unitOfWork(() => cache.evictTags('t').then(write)), false],
  ])('nothing that was loaded during %s outlasts it', async (_, around, excludes) => {
    const [ours, theirs] = [open(), open()];
    const read = (row: string) => detached(() => theirs.getOrLoad('a', () => row, TAGS));
    await read('old');
    const write = () =>
      drop(pattern)
        .then(() => read('old'))
        .then(() => 'new');
    const outcome = await around(ours, write).catch((error) => error.code);
    const losesItsTurn = excludes && !pattern.includes('cache');
    expect(outcome).toBe(losesItsTurn ? 'LOCK_LOST' : 'new');
    expect(await read('new')).toBe('new');
  });
});
