import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import { useRedis } from '../support/use-redis.js';
import { eachWay, PATIENTLY, RIVALS, type Taken } from './versions.js';

const redis = useRedis();

eachWay(redis, { polling: false }, (versions) => {
  const { asleep } = versions;

  it('does not poll, or the tests beside this one would prove nothing', async () => {
    const { a, b, keyPrefix } = versions;
    const name = versions.name();
    await a.run('take', 'lock', name);
    const taking = b.run('take', 'lock', name, PATIENTLY);
    await asleep(b, name, taking);
    expect(await redis.admin.del(keyPrefix + name)).toBe(1);
    // Only time can show that a timer is off.
    expect(await Promise.race([taking, sleep(1300, 'asleep')])).toBe('asleep');
  });

  it.each(RIVALS)("a's %s excludes b's %s, and wakes it", async (held, wanted) => {
    const { a, b } = versions;
    const name = versions.name();
    const first = await a.run<Taken>('take', held, name);
    expect(await b.run('take', wanted, name)).toBeNull();

    const waiter = await asleep(b, name, b.run<Taken>('take', wanted, name, PATIENTLY));
    await a.run('release', first.id);
    const second = await waiter.woken();
    expect(await a.run('take', held, name)).toBeNull();

    await b.run('release', second.id);
    expect(await a.run('take', held, name)).not.toBeNull();
  });

  it('lets readers share, and wakes a writer only after the last', async () => {
    const { a, b } = versions;
    const name = versions.name();
    const [ofA, ofB] = [await a.run<Taken>('take', 'read', name), await b.run<Taken>('take', 'read', name)];
    const writing = b.run('take', 'write', name, PATIENTLY);
    await asleep(b, name, writing);
    await b.run('release', ofB.id);
    const writer = await asleep(b, name, writing);
    await a.run('release', ofA.id);
    expect(await writer.woken()).not.toBeNull();
  });

  it.each(['lock', 'read'])("frees a's %s by force, and wakes a's waiter", async (kind) => {
    const { a, b } = versions;
    const name = versions.name();
    const { id } = await a.run<Taken>('take', kind, name);
    const waiter = await asleep(a, name, a.run('take', 'lock', name, PATIENTLY));
    expect(await b.run('call', ['getLock', name], 'forceUnlock')).toBe(true);
    expect(await waiter.woken()).not.toBeNull();
    await a.run('release', id).catch(() => {});
    expect(await b.run('take', 'lock', name)).toBeNull();
  });

  it.each([
    ['release', 2],
    ['addPermits', 2],
    ['trySetPermits', 2],
  ])("wakes a semaphore's waiter by %s", async (method, permits) => {
    const { a, b } = versions;
    const name = versions.name();
    const semaphore = ['getSemaphore', name];
    const waiter = await asleep(b, name, b.run('call', semaphore, 'tryAcquire', { permits, ...PATIENTLY }));
    await a.run('call', semaphore, method, permits);
    expect(await waiter.woken()).toBe(true);
    expect(await a.run('call', semaphore, 'tryAcquire')).toBe(false);
  });

  it.each(['countDown', 'delete'])("wakes a latch's waiter by %s, and not before", async (method) => {
    const { a, b } = versions;
    const name = versions.name();
    const latch = ['getCountDownLatch', name];
    await a.run('call', latch, 'trySetCount', 2);
    const waiting = b.run('call', latch, 'await', PATIENTLY);
    await asleep(b, name, waiting);
    await a.run('call', latch, 'countDown');
    const waiter = await asleep(b, name, waiting);
    await a.run('call', latch, method);
    expect(await waiter.woken()).toBe(true);
  });

  it('lets a waiter through a latch that opened and closed before it could look', async () => {
    const { a, b } = versions;
    const name = versions.name();
    const latch = ['getCountDownLatch', name];
    await a.run('call', latch, 'trySetCount', 1);
    const waiter = await asleep(b, name, b.run('call', latch, 'await', PATIENTLY));
    b.pause();
    try {
      await a.run('call', latch, 'countDown');
      expect(await a.run('call', latch, 'trySetCount', 1)).toBe(true);
    } finally {
      b.resume();
    }
    expect(await waiter.woken()).toBe(true);
  });

  it('elects one leader, who hands over when it stops', async () => {
    const { a, b } = versions;
    const name = versions.name();
    expect([await a.run('campaign', name), await b.run('campaign', name)]).toEqual([true, false]);
    const follower = await asleep(b, name, b.event(`elected ${name}`));
    await a.run('resign', name);
    await follower.woken();
    expect(await a.run('campaign', name)).toBe(false);
    await a.run('resign', name);
    await b.run('resign', name);
  });
});
