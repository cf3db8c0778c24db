import { describe, expect, test } from '@jest/globals';
import type { Cache } from 'nestjs-redisson';
import { ENDLESS, isNear, keepNear, nearOptions } from '../cache/near-support.js';
import { HOUR } from '../cache/support.js';
import type { FaultProxy } from '../support/proxy.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

const JOBS = 'cache/jobs.js';
const REGISTRY = 'nestjs-redisson:cache-near:{rows:}';
const QUICK = { commandTimeout: 500 };

describe('on one server', () => {
  const redis = useRedis('standalone');
  const plain = () => redis.client().getCache('rows', HOUR);
  /** Those whom the next write would wait for. */
  const holders = async () => (await redis.admin.hkeys(REGISTRY)).filter((field) => field.includes(':'));

  async function holderBehindProxy(lease = '1s') {
    const proxy = await redis.proxy();
    const cache = redis.client({ url: proxy.url, ...QUICK }).getCache('rows', nearOptions({ lease }));
    await keepNear(cache, 'key', 'old');
    return { proxy, cache };
  }

  test.each<[string, (proxy: FaultProxy) => unknown]>([
    ['is cut off in silence', (proxy) => proxy.silence()],
    ['is refused', (proxy) => proxy.refuse()],
    ['hears no message', (proxy) => proxy.silenceSubscribers()],
    ['cannot subscribe again', (proxy) => proxy.cutSubscribers()],
    [
      'gets no reply to its renewals',
      (proxy) => proxy.holdReplies(/near.renew/) && proxy.silenceSubscribers(),
    ],
  ])('a holder that %s is not stale, delays one write, and recovers', async (_, fault) => {
    const { proxy, cache } = await holderBehindProxy();
    const writer = plain();
    fault(proxy);
    await writer.putAfter('key', () => 'new');
    expect(await cache.getOrLoad('key', () => 'new')).toBe('new');
    await until(async () => (await writer.evict('other'), (await holders()).length === 0));
    proxy.heal();
    await keepNear(cache, 'key', 'new');
    expect(await cache.get('key')).toBe('new');
  });

  test('a message that was never sent empties the memory, and ends the wait', async () => {
    const cache = redis.client().getCache('rows', nearOptions());
    await keepNear(cache, 'key', 'old');
    await redis.admin.call('ACL', 'SETUSER', 'mute', 'on', 'nopass', '~*', '+@all', 'resetchannels');
    const mute = redis.client({ redis: { username: 'mute', password: 'any' } });
    await mute.getCache('rows', HOUR).evict('key');
    expect(await cache.get('key')).toBeUndefined();
  });

  test('a holder that has missed a message does not confirm the next one with that copy in place', async () => {
    const cache = redis.client().getCache('rows', nearOptions({ lease: ENDLESS }));
    await keepNear(cache, 'key', 'old');
    await redis.admin.call('ACL', 'SETUSER', 'mute', 'on', 'nopass', '~*', '+@all', 'resetchannels');
    const mute = redis.client({ redis: { username: 'mute', password: 'any' } });
    const last = await redis.admin.hget(REGISTRY, 'last');
    const unheard = mute.getCache('rows', HOUR).evict('key');
    await until(async () => (await redis.admin.hget(REGISTRY, 'last')) !== last);
    await Promise.all([unheard, plain().evict('other')]);
    expect(await cache.get('key')).toBeUndefined();
  });

  test('a writer that hears no message finds the confirmations in Redis', async () => {
    const { cache } = await holderBehindProxy(ENDLESS);
    const proxy = await redis.proxy();
    proxy.cutSubscribers();
    await redis.client({ url: proxy.url }).getCache('rows', HOUR).evict('key');
    expect(await cache.get('key')).toBeUndefined();
  });

  test.each(['near.announce', 'near.roster'])('a writer survives a lost reply to %s', async (script) => {
    const { cache } = await holderBehindProxy(ENDLESS);
    const proxy = await redis.proxy();
    const writer = redis.client({ url: proxy.url }).getCache('rows', HOUR);
    await Promise.all([proxy.loseReply(script), writer.putAfter('key', () => 'new')]);
    expect(await cache.getOrLoad('key', () => 'new')).toBe('new');
  });

  test('a write does not run if it cannot be announced', async () => {
    await holderBehindProxy(ENDLESS);
    const proxy = await redis.proxy();
    void proxy.failNext('near.announce');
    let hasRun = false;
    const writer = redis.client({ url: proxy.url }).getCache('rows', HOUR);
    await expect(writer.evictAfter('key', () => (hasRun = true))).rejects.toMatchObject({
      detail: expect.stringContaining('injected failure'),
    });
    expect(hasRun).toBe(false);
  });

  test('a reconnect costs the copies, and holds up no writer', async () => {
    const { proxy, cache } = await holderBehindProxy(ENDLESS);
    proxy.cut();
    await plain().evict('key');
    expect(await cache.get('key')).toBeUndefined();
    await keepNear(cache, 'key', 'new');
  });

  test('a holder that was out of reach for longer than commandTimeout leaves once it is back', async () => {
    const { proxy, cache } = await holderBehindProxy(ENDLESS);
    proxy.refuse();
    await until(async () => (await cache.get('key')) === undefined);
    // This takes the whole commandTimeout, and so outlasts the first try to leave.
    await expect(cache.evict('other')).rejects.toMatchObject({ code: 'REDIS_UNAVAILABLE' });
    const [stale] = await holders();
    expect(stale).toBeDefined();
    proxy.heal();
    await until(async () => !(await holders()).includes(stale!));
  });

  test('a frozen holder is waited for once, by its own lease, and wakes without its copies', async () => {
    const healthy = redis.client().getCache('rows', nearOptions({ lease: ENDLESS }));
    const worker = await redis.spawn(JOBS);
    await Promise.all([worker.run('keepCopy', '2s', 'old'), keepNear(healthy, 'key', 'old')]);
    worker.pause();
    const writer = redis.client().getCache('rows', nearOptions({ lease: 100 }));
    await writer.putAfter('key', () => 'new');
    // The next announcement forgets a holder whose lease is over.
    await writer.evict('other');
    expect(await holders()).toHaveLength(1);
    const read = worker.run('readCopy', '2s');
    worker.resume();
    expect([await read, await healthy.get('key')]).toEqual(['new', 'new']);
    await worker.run('keepCopy', '2s', 'new');
  });

  test('a killed holder is waited for once', async () => {
    const worker = await redis.spawn(JOBS);
    await worker.run('keepCopy', '1s', 'old');
    await worker.kill();
    await plain().evict('key');
    await plain().evict('key');
    expect(await holders()).toEqual([]);
  });

  test('a frozen holder is waited for although Redis has lost the registry', async () => {
    const worker = await redis.spawn(JOBS);
    await worker.run('keepCopy', '2s', 'old');
    worker.pause();
    await redis.admin.flushall();
    await plain().evict('key');
    const read = worker.run('readCopy', '2s');
    worker.resume();
    expect(await read).toBe('a miss');
  });

  test('with Redis down reads go to the loader, and after a restart copies come back', async () => {
    const cache = redis.client(QUICK).getCache('rows', nearOptions({ lease: ENDLESS }));
    await keepNear(cache, 'key', 'old');
    await redis.topology.kill();
    await until(async () => (await cache.getOrLoad('key', () => 'loaded')) === 'loaded');
    await redis.topology.restart();
    await keepNear(cache, 'key', 'new');
    expect(await cache.get('key')).toBe('new');
  });

  test.each<[string, (client: ReturnType<typeof redis.client>) => Promise<Cache>]>([
    [
      'has written to the cache',
      async (client) => {
        const cache = client.getCache('rows', HOUR);
        await cache.evict('other');
        return cache;
      },
    ],
    [
      'keeps it near',
      async (client) => {
        const cache = client.getCache('rows', nearOptions({ lease: '3s' }));
        await keepNear(cache, 'other', 1);
        return cache;
      },
    ],
  ])('after a restart, a writer that %s outlasts a holder that has not noticed', async (_, open) => {
    const { proxy, cache } = await holderBehindProxy('3s');
    const writer = await open(redis.client());
    proxy.silence();
    await redis.topology.restart();
    await writer.evict('key');
    expect(await cache.get('key')).toBeUndefined();
  });

  const LOSSES: [string, () => Promise<unknown>][] = [
    ['a restart', () => redis.topology.restart()],
    [
      'a killed subscription and a flush',
      () => redis.admin.client('KILL', 'TYPE', 'pubsub').then(() => redis.admin.flushall()),
    ],
  ];

  test.each(LOSSES)(
    'after %s, a writer whose last list of holders was empty outlasts a new one',
    async (_, lose) => {
      const [earlier, writer] = [redis.client(), plain()];
      await keepNear(earlier.getCache('rows', nearOptions({ lease: '2s' })), 'other', 1);
      await writer.evict('other');
      await earlier.close();
      await writer.evict('other');
      expect(await holders()).toEqual([]);

      const { proxy, cache } = await holderBehindProxy('2s');
      proxy.silence();
      await lose();
      await writer.evict('key');
      expect(await cache.get('key')).toBeUndefined();
    },
  );

  test('a writer notices a second loss of the registry', async () => {
    const [earlier, writer] = [redis.client(), plain()];
    await keepNear(earlier.getCache('rows', nearOptions()), 'other', 1);
    await writer.evict('other');
    await earlier.close();
    await redis.admin.flushall();
    await writer.evict('other');

    const { proxy, cache } = await holderBehindProxy();
    proxy.silence();
    await LOSSES[1]![1]();
    await writer.evict('key');
    expect(await cache.get('key')).toBeUndefined();
  });

  test('after a flush, a writer outlasts a holder that it never saw and whose subscription alone was cut', async () => {
    const writer = plain();
    await keepNear(redis.client().getCache('rows', nearOptions({ lease: ENDLESS })), 'other', 1);
    await writer.evict('other');
    const { proxy, cache } = await holderBehindProxy();
    proxy.cutServers();
    proxy.silence();
    await until(async () => (await redis.admin.pubsub('NUMSUB', REGISTRY))[1] === 1);
    await redis.admin.flushall();
    await writer.evict('key');
    expect(await cache.get('key')).toBeUndefined();
  });

  test('a holder that joins as the registry is lost keeps nothing under that lease', async () => {
    await plain().putAfter('key', () => 'old');
    const proxy = await redis.proxy();
    const counting = proxy.holdRequests(
      ({ command, args }) => command === 'subscribe' && args.includes(REGISTRY),
    );
    const cache = redis.client({ url: proxy.url }).getCache('rows', nearOptions({ lease: ENDLESS }));
    await cache.get('key');
    await counting.caught;
    await redis.admin.del(REGISTRY);
    await keepNear(redis.client().getCache('rows', nearOptions({ lease: ENDLESS })), 'other', 1);
    await counting.deliver();
    await until(() => isNear(cache, 'key'));
    await plain().evict('key');
    expect(await cache.get('key')).toBeUndefined();
  });

  test('many caches start, and come back after a flush, without listing the channels for each', async () => {
    const listings = async () => {
      const stats = await redis.admin.info('commandstats');
      return Number(/pubsub\|channels:calls=(\d+)/.exec(stats)?.[1] ?? 0);
    };
    const caches = [redis.client(), redis.client()].flatMap((client) =>
      Array.from({ length: 200 }, (_, index) => client.getCache(`rows ${index}`, nearOptions())),
    );
    const allJoined = () =>
      until(async () => {
        await Promise.all(caches.map((cache) => cache.get('key')));
        const registries = await redis.keys('*cache-near:*');
        const fields = await Promise.all(registries.map((key) => redis.admin.hkeys(key)));
        return fields.flat().filter((field) => field.includes(':')).length >= caches.length;
      });
    const before = await listings();
    await allJoined();
    // A member reads the roster as its last step of joining, and a flush just before that would make it rebuild.
    await until(async () => {
      await Promise.all(caches.map((cache) => cache.getOrLoad('key', () => 1)));
      for (const cache of caches) if (!(await isNear(cache, 'key'))) return false;
      return true;
    });
    expect(await listings()).toBe(before);
    await redis.admin.flushall();
    await allJoined();
    // A holder on a busy machine may be slow to leave.
    expect((await listings()) - before).toBeLessThan(50);
  });

  test('a lost registry whose name has pattern characters is rebuilt', async () => {
    const name = 'a[b]*?\\';
    const cache = redis.client().getCache(name, nearOptions({ lease: ENDLESS }));
    await keepNear(cache, 'key', 'old');
    await redis.admin.flushall();
    await redis.client().getCache(name, HOUR).evict('key');
    expect(await cache.get('key')).toBeUndefined();
  });

  test('a user without PUBSUB keeps nothing near, since a flush would hide its copies from writers', async () => {
    await redis.admin.call('ACL', 'SETUSER', 'blind', 'on', 'nopass', '~*', '&*', '+@all', '-pubsub');
    const cache = redis
      .client({ redis: { username: 'blind', password: 'any' } })
      .getCache('rows', nearOptions());
    await cache.putAfter('key', () => 'old');
    await until(async () => (await cache.get('key'), redis.logs.length > 0));
    expect(redis.logs[0]).toMatch(/Cache hits come from Redis instead of memory.*needs PUBSUB NUMSUB/);
    expect(await holders()).toEqual([]);
  });

  test('copies are kept and dropped while Redis is out of memory', async () => {
    const cache = redis.client().getCache('rows', nearOptions({ lease: ENDLESS }));
    const newcomer = redis.client().getCache('rows', nearOptions({ lease: ENDLESS }));
    const [writer, listener] = [plain(), redis.admin.duplicate()];
    await keepNear(cache, 'other', 'value');
    await writer.putAfter('key', () => 'old');
    await redis.admin.config('SET', 'maxmemory', 1);
    try {
      await until(() => isNear(cache, 'key'));
      // Redis 8 refuses a subscription now, so the newcomer must go on reading from Redis.
      const canJoin = await listener.subscribe('any').then(Boolean, () => false);
      expect(await newcomer.get('key')).toBe('old');
      if (canJoin) await until(() => isNear(newcomer, 'key'));
      await writer.evict('key');
      expect([await cache.get('key'), await newcomer.get('key')]).toEqual([undefined, undefined]);
    } finally {
      listener.disconnect();
      await redis.admin.config('SET', 'maxmemory', 0);
    }
    await keepNear(newcomer, 'key', 'new');
  });
});

describe.each(['sentinel', 'cluster'] as const)('on %s', (kind) => {
  const redis = useRedis(kind);

  test('a failover of the registry leaves no stale copy, and copies come back', async () => {
    const cache = redis.client().getCache('rows', nearOptions({ lease: '3s' }));
    const writer = redis.client().getCache('rows', HOUR);
    await keepNear(cache, 'key', 'old');
    await redis.topology.failOver(REGISTRY);
    for (const row of ['new', 'newer']) {
      await until(() => writer.putAfter('key', () => row));
      expect(await cache.getOrLoad('key', () => row)).toBe(row);
      await keepNear(cache, 'key', row);
    }
  });
});
