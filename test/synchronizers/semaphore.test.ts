import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import { ClientClosedError, InvalidArgumentError, LimitExceededError } from 'nestjs-redisson';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { repeat, watchWaits, withoutPolling } from './waiting.js';

const redis = useRedis('standalone');
const stillWaiting = watchWaits(redis, { name: 'car-park' });
const carPark = (options = {}) => redis.client(options).getSemaphore('car-park');

describe('counting', () => {
  test('permits can be set only once, until the semaphore is deleted', async () => {
    const spaces = carPark();
    expect(await spaces.availablePermits()).toBe(0);
    expect(await spaces.trySetPermits(3)).toBe(true);
    await spaces.acquire({ permits: 3 });
    expect(await spaces.trySetPermits(5)).toBe(false);
    expect([await spaces.delete(), await spaces.delete()]).toEqual([true, false]);
    expect(await spaces.trySetPermits(5)).toBe(true);
    expect(await redis.admin.pttl('car-park')).toBe(-1);
  });

  test('takes several permits or none', async () => {
    const spaces = carPark();
    await spaces.trySetPermits(3);
    expect(await spaces.tryAcquire({ permits: 2 })).toBe(true);
    expect(await spaces.tryAcquire({ permits: 2 })).toBe(false);
    expect(await spaces.tryAcquire()).toBe(true);
    expect(await spaces.tryAcquire()).toBe(false);
  });

  test('zero permits change nothing', async () => {
    const spaces = carPark();
    await spaces.acquire({ permits: 0 });
    await spaces.release(0);
    await spaces.addPermits(0);
    expect(await spaces.tryAcquire({ permits: 0 })).toBe(true);
    expect(await redis.keys()).toEqual([]);
  });

  test('anyone may release, even before the permits are set', async () => {
    await carPark().release(2);
    await carPark().release();
    expect(await carPark().availablePermits()).toBe(3);
  });

  test('a reduction may go below zero, and must be paid back first', async () => {
    const spaces = carPark();
    await spaces.addPermits(-2);
    expect(await spaces.drainPermits()).toBe(0);
    await spaces.release(2);
    expect(await spaces.tryAcquire()).toBe(false);
    await spaces.release();
    expect(await spaces.tryAcquire()).toBe(true);
  });

  test('draining takes everything', async () => {
    const spaces = carPark();
    await spaces.trySetPermits(7);
    expect([await spaces.drainPermits(), await spaces.drainPermits()]).toEqual([7, 0]);
    expect(await spaces.trySetPermits(1)).toBe(false);
  });

  test('closing a client does not return its permits', async () => {
    const client = redis.client();
    await carPark().trySetPermits(2);
    await client.getSemaphore('car-park').acquire();
    await client.close();
    expect(await carPark().availablePermits()).toBe(1);
  });

  test('the limit holds across clients', async () => {
    const gates = repeat(3, () => carPark());
    await gates[0]!.trySetPermits(3);
    let parked = 0;
    let most = 0;
    const visit = async (index: number) => {
      await gates[index % 3]!.acquire();
      most = Math.max(most, ++parked);
      await sleep(2);
      parked--;
      await gates[(index + 1) % 3]!.release();
    };
    await Promise.all(repeat(90, visit));
    expect(most).toBeLessThanOrEqual(3);
    expect(await gates[0]!.availablePermits()).toBe(3);
  });
});

describe('waking by message', () => {
  withoutPolling();

  test.each(['release', 'addPermits', 'trySetPermits'] as const)('%s wakes every client', async (method) => {
    const waits = [carPark(), carPark()].flatMap((spaces) => repeat(2, () => spaces.acquire()));
    expect(await stillWaiting(...waits)).toBe(true);
    await carPark()[method](4);
    await Promise.all(waits);
    expect(await carPark().availablePermits()).toBe(0);
  });

  test('a large request is not overtaken by later waiters of its client', async () => {
    const spaces = carPark();
    const [bus, car] = [spaces.acquire({ permits: 3 }), spaces.acquire()];
    await spaces.release(2);
    expect(await stillWaiting(bus, car)).toBe(true);
    await spaces.release();
    await bus;
    expect(await stillWaiting(car)).toBe(true);
    await spaces.release();
    await car;
  });

  test('an aborted wait rejects with the reason and makes way', async () => {
    const spaces = carPark();
    await spaces.trySetPermits(1);
    const controller = new AbortController();
    const [bus, car] = [spaces.acquire({ permits: 3, signal: controller.signal }), spaces.acquire()];
    expect(await stillWaiting(bus, car)).toBe(true);
    controller.abort('drove off');
    await expect(bus).rejects.toBe('drove off');
    await car;
  });
});

describe('giving up', () => {
  test('a timed wait lasts its time and takes nothing', async () => {
    const spaces = carPark();
    await spaces.trySetPermits(1);
    const start = performance.now();
    expect(await spaces.tryAcquire({ permits: 2, waitTime: 80 })).toBe(false);
    expect(performance.now() - start).toBeGreaterThanOrEqual(80);
    await expect(spaces.acquire({ permits: 2, waitTime: 20 })).rejects.toThrow(LimitExceededError);
    expect(await spaces.availablePermits()).toBe(1);
  });

  test('close() ends a wait', async () => {
    const client = redis.client();
    const wait = client.getSemaphore('car-park').acquire();
    expect(await stillWaiting(wait)).toBe(true);
    void client.close();
    await expect(wait).rejects.toThrow(ClientClosedError);
  });
});

describe('faults', () => {
  test('a lost reply counts once', async () => {
    const proxy = await redis.proxy();
    const spaces = carPark({ url: proxy.url });
    const losing = async <T>(script: string, call: () => Promise<T>) =>
      (await Promise.all([proxy.loseReply(`semaphore.${script}`), call()]))[1];

    expect(await losing('set', () => spaces.trySetPermits(5))).toBe(true);
    await losing('acquire', () => spaces.acquire({ permits: 2 }));
    await losing('add', () => spaces.release());
    expect(await losing('drain', () => spaces.drainPermits())).toBe(4);
    expect(await losing('delete', () => spaces.delete())).toBe(true);
  });

  test('a grant whose caller has aborted is given back', async () => {
    const proxy = await redis.proxy();
    await carPark().trySetPermits(1);
    const reply = proxy.holdReplies('semaphore.acquire');
    const controller = new AbortController();
    const wait = carPark({ url: proxy.url }).acquire({ signal: controller.signal });
    await until(async () => (await redis.admin.get('car-park')) === '0');
    const [receipt] = await redis.keys('*receipt*');
    expect(await redis.admin.pttl(receipt!)).toBeGreaterThan(0);

    controller.abort('drove off');
    await expect(wait).rejects.toBe('drove off');
    await reply.deliver();
    await until(async () => (await redis.admin.get('car-park')) === '1');
  });

  test('a grant whose answer comes too late is given back', async () => {
    const proxy = await redis.proxy();
    await carPark().trySetPermits(1);
    proxy.holdReplies('semaphore.acquire');
    const failure = carPark({ url: proxy.url, commandTimeout: '1s' })
      .acquire()
      .catch((error: unknown) => error);
    await until(async () => (await redis.admin.get('car-park')) === '0');

    expect(await failure).toMatchObject({ code: 'REDIS_UNAVAILABLE' });
    proxy.heal();
    await until(async () => (await redis.admin.get('car-park')) === '1');
  });

  test('a release is noticed without pub/sub', async () => {
    const proxy = await redis.proxy();
    proxy.cutSubscribers();
    const wait = carPark({ url: proxy.url }).tryAcquire({ waitTime: '1h' });
    await until(() => proxy.count('subscribe'));
    await carPark().release();
    expect(await wait).toBe(true);
  });
});

describe('bad input', () => {
  test.each([-1, 1.5, NaN, Infinity, 2 ** 31, 'many', null])('%p permits are refused', async (value) => {
    const spaces = carPark();
    const permits = value as number;
    await expect(spaces.acquire({ permits })).rejects.toThrow(/permits must be a whole number/);
    await expect(spaces.tryAcquire({ permits })).rejects.toThrow(InvalidArgumentError);
    await expect(spaces.release(permits)).rejects.toThrow(InvalidArgumentError);
    await expect(spaces.trySetPermits(permits)).rejects.toThrow(InvalidArgumentError);
    expect(await redis.keys()).toEqual([]);
  });

  test('names and options are checked', async () => {
    expect(() => redis.client().getSemaphore('')).toThrow(InvalidArgumentError);
    await expect(carPark().acquire(2 as never)).rejects.toThrow(/must be an object/);
    await expect(carPark().acquire({ leaseTime: 5 } as never)).rejects.toThrow(/no option "leaseTime"/);
    await expect(carPark().acquire({ waitTime: -1 })).rejects.toThrow(/waitTime/);
  });

  test("the count never outgrows Java's int", async () => {
    const spaces = carPark();
    await spaces.trySetPermits(2 ** 31 - 1);
    await expect(spaces.release()).rejects.toThrow(InvalidArgumentError);
    expect(await spaces.availablePermits()).toBe(2 ** 31 - 1);
  });

  test('a key that holds something else is named and left alone', async () => {
    await redis.admin.set('car-park', 'full');
    const spaces = carPark();
    for (const method of ['acquire', 'release', 'drainPermits', 'delete', 'availablePermits'] as const) {
      await expect(spaces[method]()).rejects.toMatchObject({
        code: 'INVALID_ARGUMENT',
        detail: expect.stringContaining('car-park'),
      });
    }
    expect(await redis.admin.get('car-park')).toBe('full');
  });
});
