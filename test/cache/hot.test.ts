import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, jest, test } from '@jest/globals';
import type { Cache } from 'nestjs-redisson';
import { useBackends } from '../contract/backends.js';
import { range } from '../locks/helpers.js';
import { times } from '../support/topologies/topology.js';
import { deferred, until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { HOUR, mustNotLoad, stalled } from './support.js';

const redis = useRedis('standalone');
const never = () => new Promise<never>(() => {});

describe.each(useBackends(redis))('on $backend', (on) => {
  const open = (options = {}) => on.client().getCache('products', { ...HOUR, ...options });

  // Time is counted in writes, so that a busy machine cannot fail it.
  test.each<[string, string[], (cache: Cache, write: () => void) => Promise<unknown>]>([
    ['key', [], (cache, write) => cache.evictAfter('a', write)],
    ['tag', ['t'], (cache, write) => cache.evictTagsAfter('t', write)],
  ])('a %s that changes during every load serves each read soon, with few loads', async (_, tags, change) => {
    const [writer, ...readers] = [open(), open(), open(), open()];
    let [row, returned, loads, isOver] = [0, 0, 0, false];
    const load = async () => {
      const version = row;
      loads++;
      await until(() => isOver || returned >= version + 2);
      return version;
    };
    const reads: Promise<{ age: number; waited: number }>[] = [];
    while (row < 15) {
      for (let count = 0; count < 21; count++) {
        const start = returned;
        const read = readers[count % 3]!.getOrLoad('a', load, { tags });
        reads.push(read.then((version) => ({ age: start - version, waited: returned - start })));
        await sleep(5);
      }
      await change(writer!, () => row++);
      returned = row;
    }
    isOver = true;
    const outcomes = await Promise.all(reads);
    expect(Math.max(...outcomes.map(({ age }) => age))).toBeLessThanOrEqual(0);
    expect(Math.max(...outcomes.map(({ waited }) => waited))).toBeLessThanOrEqual(6);
    expect(loads).toBeLessThan(reads.length / 4);
  });

  test('readers who share a load get a copy each', async () => {
    const cache = open();
    const load = jest.fn(() => ({ list: [] }));
    const [one, two] = await times(2, () => cache.getOrLoad('a', load));
    expect([one, load.mock.calls.length]).toEqual([two, 1]);
    expect(one!.list).not.toBe(two!.list);
  });

  test('a shared load that throws fails only its own caller', async () => {
    const cache = open();
    let loads = 0;
    const load = () => (++loads === 1 ? Promise.reject(new Error('down')) : 'value');
    const results = await times(4, () => cache.getOrLoad('a', load).catch(() => 'failed'));
    expect([results.sort(), loads]).toEqual([['failed', 'value', 'value', 'value'], 2]);
  });

  test('loaders that never settle are taken over, and the key is cached again', async () => {
    const cache = open({ waitTime: 100 });
    for (let stuck = 0; stuck < 6; stuck++) {
      const started = deferred();
      void cache.getOrLoad('a', () => (started.resolve(), never()));
      await started.promise;
    }
    expect(await times(20, () => cache.getOrLoad('a', () => 'value'))).toEqual(Array(20).fill('value'));
    expect(await open().getOrLoad('a', mustNotLoad)).toBe('value');
  });

  test('so is one whose load others were sharing', async () => {
    const cache = open({ waitTime: 100 });
    void cache.getOrLoad('a', never);
    expect(await times(20, () => cache.getOrLoad('a', () => 'value'))).toEqual(Array(20).fill('value'));
    expect(await open().getOrLoad('a', mustNotLoad)).toBe('value');
  });

  test('impatient readers do not keep a slow load from being stored', async () => {
    const cache = open({ waitTime: 0 });
    const loads = Array.from({ length: 8 }, (_, index) => stalled(() => index));
    const reads: Promise<number>[] = [];
    for (const load of loads) {
      reads.push(cache.getOrLoad('a', load.run));
      await load.started;
    }
    loads[0]!.finish();
    expect([await reads[0], await cache.get('a')]).toEqual([0, 0]);
    for (const load of loads) load.finish();
    await Promise.all(reads);
  });

  test('a write voids a load that has taken over, too', async () => {
    const cache = open({ waitTime: 0 });
    void cache.getOrLoad('a', never);
    const load = stalled(() => 'old');
    const slow = cache.getOrLoad('a', load.run);
    await load.started;
    await open().evict('a');
    load.finish();
    expect([await slow, await cache.get('a')]).toEqual(['old', undefined]);
  });
});

describe('through a proxy', () => {
  const LARGE = 'x'.repeat(2 ** 20);
  const direct = () => redis.client().getCache<string>('products', HOUR);
  const bytesSent = async () =>
    Number(/total_net_output_bytes:(\d+)/.exec(await redis.admin.info('stats'))![1]);

  async function proxied(options = {}) {
    const proxy = await redis.proxy();
    const client = redis.client({ url: proxy.url, commandTimeout: '30s', ...options });
    const cache = client.getCache<string>('products', HOUR);
    await cache.get('opens the connection');
    return { proxy, client, cache };
  }

  test('1,000 reads of 1 MB fetch it a few times, and a lock is served before the last is decoded', async () => {
    await direct().putAfter('a', () => LARGE);
    const { proxy, client, cache } = await proxied();
    await client.connect();
    const before = await bytesSent();
    const held = proxy.holdReplies('mget');
    let served = 0;
    const reads: Promise<number>[] = [];
    for (let count = 0; count < 1000; count++) {
      reads.push(cache.getOrLoad('a', mustNotLoad).then(({ length }) => (served++, length)));
      if (count % 10 === 0) await nextTurn();
    }
    void held.deliver();
    await Promise.race(reads);
    expect(await client.getLock('unrelated').withLock(() => served)).toBeLessThan(900);
    expect(new Set(await Promise.all(reads))).toEqual(new Set([LARGE.length]));
    expect((await bytesSent()) - before).toBeLessThan(5 * LARGE.length);
  });

  test("those who wait for another process's load fetch its value together", async () => {
    const load = stalled(() => LARGE);
    const first = direct().getOrLoad('a', load.run);
    await load.started;
    const { cache } = await proxied();
    const reads = times(100, () => cache.getOrLoad('a', mustNotLoad));
    await cache.get('a');
    const before = await bytesSent();
    load.finish();
    await Promise.all([first, reads]);
    expect((await bytesSent()) - before).toBeLessThan(3 * LARGE.length);
  });

  test('a read does not share a fetch that left before it began', async () => {
    await direct().putAfter('a', () => 'old');
    const { proxy, cache } = await proxied();
    const held = proxy.holdReplies('mget', { once: true });
    const reads = [cache.get('a')];
    await held.caught;
    await direct().putAfter('a', () => 'new');
    for (let count = 0; count < 6; count++) {
      reads.push(cache.get('a'));
      await nextTurn();
    }
    await held.deliver();
    expect(await Promise.all(reads)).toEqual(['old', ...Array(6).fill('new')]);
  });

  test('reads that wait to share a fetch keep their order around an eviction', async () => {
    await direct().putAfter('a', () => 'old');
    const { proxy, cache } = await proxied();
    const held = proxy.holdReplies('mget', { once: true });
    const reads: Promise<unknown>[] = [];
    for (let count = 0; count < 6; count++) {
      reads.push(cache.get('a'));
      await nextTurn();
    }
    const [evicted, later] = [cache.evict('a'), cache.get('a')];
    await held.caught;
    await held.deliver();
    expect([await Promise.all(reads), await later]).toEqual([Array(6).fill('old'), undefined]);
    await evicted;
  });

  test.each([
    ['mget', false],
    ['cache.put', false],
    ['cache.put', true],
  ])('a stalled %s delays no lock or renewal (replicaSync %s)', async (request, replicaSync) => {
    const { proxy, client, cache } = await proxied({ replicaSync, lockWatchdogTimeout: 3000 });
    const held = proxy.holdReplies(request, { once: true });
    const call = request === 'mget' ? cache.get('a') : cache.putAfter('a', () => 'value');
    await held.caught;
    await client.getLock('unrelated').withLock(async (hold) => {
      await until(
        () => proxy.count(({ script, args }) => script === 'lock.renew' && args.includes('unrelated')) > 1,
      );
      expect(hold.held).toBe(true);
    });
    await held.deliver();
    await call;
  });

  test('a tagged hit sends all its reads before any is answered', async () => {
    const tags = ['x', 'y', 'z'];
    await direct().getOrLoad('a', () => 'page', { tags });
    const { proxy, cache } = await proxied();
    const before = proxy.requests.length;
    expect(await cache.getOrLoad('a', mustNotLoad, { tags })).toBe('page');
    expect(proxy.requests.slice(before).map(({ command, args }) => [command, args.length])).toEqual([
      ['mget', 4],
    ]);
  });

  test('evicting a tag is one request, however many entries have it', async () => {
    const { proxy, cache } = await proxied();
    await Promise.all(range(300).map((key) => cache.getOrLoad(key, () => 'page', { tags: ['t'] })));
    const before = proxy.requests.length;
    await redis.admin.config('RESETSTAT');
    await cache.evictTags('t');
    // Beside it, a writer now and then asks whether anyone keeps the cache near.
    const scripts = proxy.requests.slice(before).map(({ script }) => script);
    expect(scripts.filter((script) => script !== 'near.roster')).toEqual(['cache.evict']);
    expect(await redis.admin.info('commandstats')).toContain('cmdstat_del:calls=1,');
    expect(await Promise.all(range(300).map((key) => cache.get(key)))).toEqual(Array(300).fill(undefined));
    for (const key of await redis.keys()) expect(await redis.admin.pttl(key)).toBeGreaterThan(0);
  });

  test("a late copy of a tag's stamp does not bring its entries back", async () => {
    const { proxy, cache } = await proxied();
    await cache.getOrLoad('a', () => 'old', { tags: ['t'] });
    await cache.evictTags('t');
    await redis.admin.call('EVAL', ...proxy.requests.find(({ script }) => script === 'cache.stamp')!.args);
    expect(await redis.keys('*cache-tag:*')).toHaveLength(1);
    expect(await cache.get('a')).toBeUndefined();
  });
});
