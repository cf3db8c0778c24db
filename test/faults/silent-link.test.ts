import { describe, expect, test } from '@jest/globals';
import { Redis } from 'ioredis';
import { Connection, PLAIN_CONNECTION } from '../../lib/core/redis/connection.js';
import { deferred, until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { holdKinds, isFree } from './primitives.js';

const LEASE = 2000;

const env = useRedis('standalone');

async function setUp(commandTimeout: number) {
  const proxy = await env.proxy();
  const client = env.client({ url: proxy.url, lockWatchdogTimeout: LEASE, commandTimeout });
  return { proxy, client, other: env.client(), name: env.name() };
}

describe.each(holdKinds)('the holder of a $kind', ({ open, rival }) => {
  test('is told before a rival enters that its link is silent, and works again when it returns', async () => {
    const { proxy, client, other, name } = await setUp(3000);
    const hold = await open(client, name).lock();
    const order: string[] = [];
    hold.signal.addEventListener('abort', () => order.push('holder told'));
    proxy.silence();

    const next = await rival(other, name).lock();
    order.push('rival in');
    expect(order).toEqual(['holder told', 'rival in']);
    expect(hold.signal.reason).toMatchObject({ code: 'LOCK_LOST' });

    proxy.heal();
    await expect(hold.release()).rejects.toMatchObject({ code: 'LOCK_LOST' });
    await until(() => isFree(open(client, env.name())));
    await expect(next.release()).resolves.toBeUndefined();
  });
});

// These outlast a lease, so every kind of hold goes through each of them at once.
describe.each([
  { fault: 'is refused', inject: (proxy, renew) => proxy.failNext(renew) },
  { fault: 'loses its reply', inject: (proxy, renew) => proxy.loseReply(renew) },
  { fault: 'is never answered', inject: (proxy, renew) => proxy.holdRequests(renew, { once: true }).caught },
])('when one renewal $fault', ({ inject }) => {
  // With the defaults too, the command time-out is a sixth of the lease.
  const lease = 3600;

  test('every hold survives', async () => {
    const other = env.client();
    const survives = async ({ kind, family, open, rival }) => {
      const proxy = await env.proxy();
      const client = env.client({ url: proxy.url, lockWatchdogTimeout: lease, commandTimeout: lease / 6 });
      const name = env.name();
      const hold = await until(() => open(client, name).lock());
      const expiresAt = performance.now() + lease;
      await inject(proxy, `${family}.renew`);
      await until(() => performance.now() > expiresAt);
      const state = { kind, held: hold.held, free: await isFree(rival(other, name)) };
      await hold.release().catch(() => {});
      return state;
    };
    expect(await Promise.all(holdKinds.map(survives))).toEqual(
      holdKinds.map(({ kind }) => ({ kind, held: true, free: false })),
    );
  });
});

test('a holder whose renewals run but go unanswered gives up, and stops renewing', async () => {
  const { proxy, client, other, name } = await setUp(700);
  const hold = await until(() => client.getLock(name).lock());
  proxy.holdReplies('lock.renew');
  await other.getLock(name).lock({ waitTime: '15s' });
  expect(hold.signal.aborted).toBe(true);
});

test('a leader steps down before its successor is elected, and can lead again', async () => {
  const { proxy, client, other, name } = await setUp(1000);
  const order: string[] = [];
  const [first, second] = [client.getLeaderElection(name), other.getLeaderElection(name)];
  await first.start((hold) => hold.signal.addEventListener('abort', () => order.push('first out')));
  await until(() => first.isLeader);
  await second.start(() => order.push('second in'));

  proxy.silence();
  await until(() => second.isLeader);
  expect(order).toEqual(['first out', 'second in']);

  proxy.heal();
  await second.stop();
  await until(() => first.isLeader);
});

test('a cache loader that is cut off is replaced, and its value is not stored', async () => {
  const { proxy, client, other, name } = await setUp(1000);
  const settings = { ttl: '1m' };
  const [loading, row] = [deferred(), deferred<string>()];
  const read = client.getCache(name, settings).getOrLoad('key', () => {
    loading.resolve();
    return row.promise;
  });
  await loading.promise;
  proxy.silence();
  expect(await other.getCache(name, settings).getOrLoad('key', () => 'new')).toBe('new');

  proxy.heal();
  await until(() => client.ping().then(() => true));
  row.resolve('old');
  expect(await read).toBe('old');
  await client.close();
  expect(await other.getCache(name, settings).get('key')).toBe('new');
});

// A socket that never closes keeps Node from exiting, even through process.exit().
test('a link that is reset just as the server hangs up still closes its socket', async () => {
  const proxy = await env.proxy();
  const link = new Connection(new Redis(proxy.url, PLAIN_CONNECTION), 10_000);
  await link.dialled;
  const { stream } = link.redis;
  const outcomes: unknown[] = [];
  stream.on('error', (error) => outcomes.push(error)).on('close', () => outcomes.push('closed'));
  // By the microtask, Node has answered the server's FIN by starting to shut the socket down.
  stream.on('end', () => queueMicrotask(() => link.reset('it went silent')));
  await env.admin.client('KILL', 'ID', await link.redis.client('ID'));
  await until(() => outcomes.length > 0);
  expect(outcomes).toEqual(['closed']);
});
