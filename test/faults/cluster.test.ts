import { describe, expect, test } from '@jest/globals';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { callEverything, everyCall, holdKinds, isFree } from './primitives.js';
import { putEverythingAtStake, SETTLED } from './stakes.js';
import { subscribed, waiting } from './watch.js';

const LEASE = 3000;

const env = useRedis('cluster');

describe('a slot that moves', () => {
  const atStake = (tag: string) =>
    putEverythingAtStake(tag, env.client({ lockWatchdogTimeout: LEASE }), env.client());

  test('takes its holds and waiters along', async () => {
    const stakes = await atStake('{whole}');
    await env.topology.moveSlot('{whole}');
    expect(await stakes.lostAfter(LEASE)).toEqual([]);
    expect(await stakes.settle()).toEqual(SETTLED);
  });

  test.each([
    { stage: 'no key has', tag: '{none}', moves: () => false },
    { stage: 'every other key has', tag: '{half}', moves: (_, index) => index % 2 === 0 },
    { stage: 'every key has', tag: '{all}', moves: () => true },
  ])('keeps its holds while it stalls for longer than a lease and $stage moved', async ({ tag, moves }) => {
    const holder = env.client({ lockWatchdogTimeout: LEASE });
    const holds = await Promise.all(holdKinds.map(({ kind, open }) => open(holder, tag + kind).lock()));
    const migration = await env.topology.beginMigration(tag);
    try {
      await migration.moveKeys((await env.keys(`*${tag}*`)).filter(moves));
      const expiresAt = performance.now() + LEASE * 1.2;
      await until(() => performance.now() > expiresAt);
    } finally {
      await migration.finish();
    }
    expect(holds.filter((hold) => !hold.held).map((hold) => hold.name)).toEqual([]);
    const other = env.client();
    for (const { kind, rival } of holdKinds) expect(await isFree(rival(other, tag + kind))).toBe(false);
    await Promise.all(holds.map((hold) => hold.release()));
  });

  test('serves waiters and calls made half-way, at the latest when it has arrived', async () => {
    const tag = '{busy}';
    const stakes = await atStake(tag);
    const client = env.client();
    await client.connect();
    const migration = await env.topology.beginMigration(tag);
    await migration.moveKeys((await env.keys(`*${tag}*`)).filter((_, index) => index % 2 === 0));
    const outcomes = callEverything(client, `${tag}during`);
    await until(async () => /errorstat_(ASK|TRYAGAIN)/.test(await migration.from.admin.info('errorstats')));
    await migration.finish();

    expect(await outcomes).toEqual(everyCall('ok'));
    expect(await stakes.lostAfter(LEASE)).toEqual([]);
    expect(await stakes.settle()).toEqual(SETTLED);
  });

  test('takes a cache entry along, which is read and evicted half-way', async () => {
    const cache = env.client().getCache('products', { ttl: '1m' });
    await cache.putAfter('key', () => 'old');
    const migration = await env.topology.beginMigration(cache.redisKey('key'));
    await migration.moveKeys();
    const halfWay = await cache.get('key');
    await cache.evict('key').finally(() => migration.finish());
    expect(halfWay).toBe('old');
    expect(await cache.getOrLoad('key', () => 'new')).toBe('new');
  });
});

test('waiters listen on the shard of their name where the server can, and follow it when it moves', async () => {
  const name = 'sharded';
  const from = await env.topology.masterOf(name);
  const [knowsSharding] = (await from.admin.call('COMMAND', 'INFO', 'SSUBSCRIBE')) as unknown[];
  const list = knowsSharding ? 'SHARDCHANNELS' : 'CHANNELS';
  const hold = await env.client().getLock(name).lock();
  const waiter = await waiting(name, () => env.client().getLock(name).lock());
  await subscribed(from.admin, name, [list]);

  await env.topology.moveSlot(name);
  const to = await env.topology.masterOf(name);
  await subscribed(to.admin, name, [list]);

  // Java's waiters listen like this, and a plain PUBLISH would not reach them.
  const listener = to.admin.duplicate();
  try {
    const messages: string[] = [];
    listener.on(knowsSharding ? 'smessage' : 'message', (_, message) => messages.push(message));
    await listener[knowsSharding ? 'ssubscribe' : 'subscribe'](`redisson_lock__channel:{${name}}`);
    await hold.release();
    await until(() => messages.length > 0);
  } finally {
    listener.disconnect();
  }
  expect((await waiter.outcome).held).toBe(true);
});

describe.each(['', 'shop:', '{shop}:', 'odd}'])('with keyPrefix %j', (keyPrefix) => {
  test.each(['plain', '{tag}', 'a{b', 'a}b', '{}', '}{', '{{a}}', '{}{a}', 'späce \n*?[\\', '🔒'])(
    'every primitive takes a name that starts with %j',
    async (start) => {
      const client = env.client({ keyPrefix });
      expect(await callEverything(client, start)).toEqual(everyCall('ok'));

      const hold = await client.getFairLock(start).lock();
      const waiter = await waiting(start, () =>
        env.client({ keyPrefix }).getReadWriteLock(start).readLock().lock(),
      );
      await hold.release();
      expect((await waiter.outcome).held).toBe(true);
    },
  );
});

test('a client that was given one node as a plain server says which option to use', async () => {
  const owner = await env.topology.masterOf('elsewhere');
  const stranger = (await env.topology.masters()).find((master) => master !== owner)!;
  await expect(env.client({ url: stranger.url }).getLock('elsewhere').lock()).rejects.toThrow(
    /`cluster` option/,
  );
});
