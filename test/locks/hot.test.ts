import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import { type Lock, type RedissonClient, unitOfWork } from 'nestjs-redisson';
import { atRest } from '../support/at-rest.js';
import { until } from '../support/until.js';
import { blocked, freezeUntil, range } from './helpers.js';
import { useRedis } from './use-redis.js';

const redis = useRedis('standalone');

/** Each lock is taken again and again until `stop()`, which resolves to who had the turns, in order. */
function takeTurns(locks: Lock[]) {
  const turns: number[] = [];
  let isOver = false;
  const loops = locks.map(async (lock, index) => {
    while (!isOver) await lock.withLock(() => sleep(2, turns.push(index)));
  });
  const stop = async () => {
    isOver = true;
    await Promise.all(loops);
  };
  return { turns, stop };
}

const timesIn = (turns: number[], index: number) => turns.filter((each) => each === index).length;

test('a holder that blocks the event loop as it enters a hot lock has its whole lease', async () => {
  const rivals = takeTurns(range(2).map(() => redis.client().getLock('a')));
  const lock = redis.client().getLock('a');
  for (const _ of range(30)) await lock.withLock(() => sleep(2));
  const outcome = await lock.withLock(async (hold) => {
    freezeUntil(performance.now() + 3200);
    return { held: hold.held, left: await redis.admin.pttl('a') };
  });
  await rivals.stop();
  expect(outcome.held).toBe(true);
  expect(outcome.left).toBeGreaterThan(20_000);
});

/** Holds the lock until that many others have been refused, and wait for a message or their next poll. */
async function outlastBlockingAttempts(waiters: number) {
  const client = redis.client();
  await client.getLock('a').withLock(async () => {
    await until(async () => (await client.inspect('a')).waiting === waiters);
    await until(async () => {
      await atRest(redis.topology);
      return (await redis.admin.info('clients')).includes('blocked_clients:0');
    });
    await atRest(redis.topology);
  });
}

/** Turns come in order of arrival, so a client that keeps up has a third of them. One that polls once a second has none. */
async function turnsOutOf150(deaf: Lock, others: Lock[], deafen = async () => {}) {
  const { turns, stop } = takeTurns([deaf, ...others]);
  const deafHasTurns = async () => {
    const start = turns.length;
    await until(() => timesIn(turns.slice(start), 0) >= 5);
  };
  await deafen();
  await deafHasTurns();
  // Blocking attempts hide the lack of messages until one hold outlasts them. The first release that is
  // missed then costs a whole poll, so it must come before the count.
  await outlastBlockingAttempts(others.length + 1);
  await deafHasTurns();
  const from = turns.length;
  await until(() => turns.length >= from + 150);
  await stop();
  return timesIn(turns.slice(from, from + 150), 0);
}

describe.each([
  ['a lock', (client: RedissonClient) => client.getLock('a')],
  ['a fair lock', (client: RedissonClient) => client.getFairLock('a')],
])('a client without a working subscriber keeps its turns at %s', (_, lockOf) => {
  const others = () => range(2).map(() => lockOf(redis.client()));

  test('when it has gone silent', async () => {
    const proxy = await redis.proxy();
    const turns = await turnsOutOf150(lockOf(redis.client({ url: proxy.url })), others(), async () => {
      await until(() => proxy.count('subscribe') > 0);
      proxy.silenceSubscribers();
      proxy.holdRequests('subscribe');
    });
    expect(turns).toBeGreaterThan(40);
  });

  test('when it may not subscribe', async () => {
    await redis.admin.acl('SETUSER', 'deaf', 'on', '>secret', '~*', '&*', '+@all', '-subscribe');
    const { url } = await redis.proxy();
    const turns = await turnsOutOf150(
      lockOf(redis.client({ url: url.replace('//', '//deaf:secret@') })),
      others(),
    );
    expect(turns).toBeGreaterThan(40);
  });
});

test('a client goes back to polling once a second when messages arrive again', async () => {
  const proxy = await redis.proxy();
  const lock = redis.client({ url: proxy.url }).getLock('a');
  await redis.admin.set('a', 'hand-written');
  const first = await blocked('a', () => lock.withLock(() => {}));
  await until(() => proxy.count('lock.acquire') >= 2);
  // The attempt on subscribing must have been refused, so that it is a poll that finds the lock free.
  await atRest(redis.topology);
  await redis.admin.del('a');
  await first.result;

  await redis.admin.set('a', 'hand-written');
  proxy.requests.length = 0;
  const second = await blocked('a', () => lock.withLock(() => {}));
  await until(() => proxy.count('lock.acquire') >= 20, { timeout: 10_000 });
  await redis.admin.publish('redisson_rwlock:{a}', '1');
  const [since, before] = [performance.now(), proxy.count('lock.acquire')];
  await until(() => proxy.count('lock.acquire') >= before + 4);
  expect(performance.now() - since).toBeGreaterThan(900);
  await redis.admin.del('a');
  await second.result;
});

test('a lease passes among those who waited for it, and then goes back to Redis', async () => {
  const proxy = await redis.proxy();
  const lock = redis.client({ url: proxy.url }).getLock('a');
  const section = () => freezeUntil(performance.now() + 15);
  await Promise.all(range(12).map(() => lock.withLock(section)));
  expect(proxy.count('lock.release')).toBeGreaterThanOrEqual(4);
});

test('a lease does not pass to a caller who must stand aside for a unit of work', async () => {
  const lock = redis.client().getReadWriteLock('a');
  for (const _ of range(5)) {
    const order: string[] = [];
    const [first, second] = [lock.writeLock().lock(), lock.writeLock().withLock(() => order.push('writer'))];
    const hold = await first;
    const unit = await blocked('a', () =>
      unitOfWork(() => lock.readLock().withLock(() => order.push('unit'))),
    );
    await Promise.all([hold.release(), second, unit.result]);
    expect(order).toEqual(['unit', 'writer']);
  }
});
