import { describe, expect, test } from '@jest/globals';
import { ClientClosedError, InvalidArgumentError } from 'nestjs-redisson';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { repeat, watchWaits, withoutPolling } from './waiting.js';

const redis = useRedis('standalone');
const stillWaiting = watchWaits(redis, { name: 'gate' });
const gate = (options = {}) => redis.client(options).getCountDownLatch('gate');

async function closedGate(count: number) {
  const latch = gate();
  await latch.trySetCount(count);
  return latch;
}

describe('counting', () => {
  test('a latch that was never set is open, and counting it down is harmless', async () => {
    const latch = gate();
    await latch.countDown();
    expect(await latch.getCount()).toBe(0);
    expect(await latch.await({ waitTime: 0 })).toBe(true);
    expect(await latch.delete()).toBe(false);
    expect(await redis.keys('gate')).toEqual([]);
  });

  test('the count can be set only while the latch is open', async () => {
    const latch = await closedGate(2);
    await latch.countDown();
    expect(await latch.trySetCount(9)).toBe(false);
    expect(await latch.getCount()).toBe(1);
    await latch.countDown();
    await latch.countDown();
    expect(await latch.trySetCount(3)).toBe(true);
    expect(await latch.getCount()).toBe(3);
    expect(await latch.delete()).toBe(true);
  });

  test('a count of zero leaves it open and free to be set', async () => {
    const latch = await closedGate(0);
    expect(await latch.await()).toBe(true);
    expect(await latch.trySetCount(1)).toBe(true);
  });
});

describe('waking by message', () => {
  withoutPolling();

  test('concurrent count-downs wake every waiter at zero and no sooner', async () => {
    const latch = await closedGate(5);
    const others = [gate(), gate()];
    const waits = [latch, ...others].flatMap((each) => repeat(10, () => each.await()));
    await Promise.all(repeat(4, (index) => others[index % 2]!.countDown()));
    expect(await stillWaiting(...waits)).toBe(true);
    await latch.countDown();
    expect(await Promise.all(waits)).toEqual(repeat(30, () => true));
  });

  test('delete wakes every waiter', async () => {
    const latch = await closedGate(5);
    const waits = [latch.await(), gate().await({ waitTime: '1h' })];
    expect(await stillWaiting(...waits)).toBe(true);
    await latch.delete();
    expect(await Promise.all(waits)).toEqual([true, true]);
  });

  test('a reset in the same tick as the wait is not missed', async () => {
    const latch = await closedGate(1);
    const wait = latch.await();
    await Promise.all([latch.countDown(), latch.trySetCount(1)]);
    expect(await wait).toBe(true);
  });

  test('a waiter of the next round is not let through by the last opening', async () => {
    const latch = await closedGate(1);
    let wait = latch.await();
    for (let round = 0; round < 5; round++) {
      expect(await stillWaiting(wait)).toBe(true);
      await Promise.all([latch.countDown(), latch.trySetCount(1)]);
      const next = latch.await();
      expect(await wait).toBe(true);
      wait = next;
    }
    await latch.delete();
    await wait;
  });

  test('a latch of the same name in another database opens nothing', async () => {
    const latch = await closedGate(1);
    const wait = latch.await();
    expect(await stillWaiting(wait)).toBe(true);
    const namesake = gate({ redis: { db: 1 } });
    expect(await namesake.trySetCount(1)).toBe(true);
    await namesake.countDown();
    expect(await stillWaiting(wait)).toBe(true);
    await latch.countDown();
    expect(await wait).toBe(true);
  });

  test('a newcomer who finds it open does not queue behind a waiter who missed the message', async () => {
    const latch = await closedGate(1);
    const first = latch.await();
    expect(await stillWaiting(first)).toBe(true);
    await redis.admin.del('gate');

    expect(await Promise.all([first, latch.await()])).toEqual([true, true]);
  });
});

describe('giving up', () => {
  test('a timed wait gives false after its time, and others go on waiting', async () => {
    const latch = await closedGate(1);
    const patient = latch.await();
    const start = performance.now();
    expect(await latch.await({ waitTime: 80 })).toBe(false);
    expect(performance.now() - start).toBeGreaterThanOrEqual(80);
    expect(await latch.await({ waitTime: 0 })).toBe(false);
    await latch.countDown();
    expect(await patient).toBe(true);
  });

  test('a signal or close() ends a wait', async () => {
    await closedGate(1);
    const client = redis.client();
    const latch = client.getCountDownLatch('gate');
    const controller = new AbortController();
    const [aborted, closed] = [latch.await({ signal: controller.signal }), latch.await()];
    expect(await stillWaiting(aborted, closed)).toBe(true);
    controller.abort('went home');
    await expect(aborted).rejects.toBe('went home');
    void client.close();
    await expect(closed).rejects.toThrow(ClientClosedError);
  });
});

describe('faults', () => {
  test.each(['countDown', 'delete'] as const)('%s and a reset are noticed without pub/sub', async (open) => {
    const latch = await closedGate(1);
    const proxy = await redis.proxy();
    proxy.cutSubscribers();
    const deaf = gate({ url: proxy.url });
    const waits = repeat(3, () => deaf.await({ waitTime: '20s' }));
    await until(() => proxy.count('subscribe'));
    await Promise.all([latch[open](), latch.trySetCount(1)]);
    expect(await Promise.all(waits)).toEqual([true, true, true]);
  });

  test('a lost reply counts once', async () => {
    const proxy = await redis.proxy();
    const latch = gate({ url: proxy.url });
    expect((await Promise.all([proxy.loseReply('latch.set'), latch.trySetCount(3)]))[1]).toBe(true);
    await Promise.all([proxy.loseReply('latch.countDown'), latch.countDown()]);
    expect(await latch.getCount()).toBe(2);
  });
});

describe('bad input', () => {
  test.each([-1, 1.5, NaN, Infinity, 'five', undefined])('a count of %p is refused', async (count) => {
    await expect(gate().trySetCount(count as number)).rejects.toThrow(/count must be a whole number/);
  });

  test('names and options are checked', async () => {
    expect(() => redis.client().getCountDownLatch('')).toThrow(InvalidArgumentError);
    await expect(gate().await(500 as never)).rejects.toThrow(/must be an object/);
    await expect(gate().await({ timeout: 500 } as never)).rejects.toThrow(/no option "timeout"/);
  });

  test("a lock's name is not an open latch, and its key is left alone", async () => {
    const hold = await redis.client().getLock('gate').lock();
    for (const method of ['await', 'countDown', 'delete', 'getCount'] as const) {
      await expect(gate()[method]()).rejects.toThrow(InvalidArgumentError);
    }
    await hold.release();
  });
});
