import { afterEach, expect, jest, test } from '@jest/globals';
import { FakeRedissonClient } from 'nestjs-redisson/testing';

afterEach(() => void jest.useRealTimers());

test('rates are not counted unless asked for, and then follow fake timers', async () => {
  jest.useFakeTimers({ doNotFake: ['queueMicrotask'] });
  const limiterOf = (options = {}) =>
    new FakeRedissonClient(options).getRateLimiter('a', { rate: 1, per: '1m' });
  const twice = async (limiter) => [await limiter.tryAcquire(), await limiter.tryAcquire()];
  expect(await twice(limiterOf())).toEqual([true, true]);
  const counting = limiterOf({ countRates: true });
  expect(await twice(counting)).toEqual([true, false]);
  jest.advanceTimersByTime(60_000);
  expect(await twice(counting)).toEqual([true, false]);
});

test('every candidate leads unless the name has a fault, and onElected runs only in start()', async () => {
  const fake = new FakeRedissonClient({ logger: { warn() {}, error() {} } });
  const candidates = [fake.getLeaderElection('a'), fake.getLeaderElection('a')];
  const onElected = jest.fn();
  const state = () =>
    Promise.all(candidates.map(async (each) => [each.isLeader, await each.runIfLeader(() => 'ran')]));
  await Promise.all(candidates.map((each) => each.start(onElected)));
  for (const fault of ['makeBusy', 'makeLost'] as const) {
    fake[fault]('a');
    expect(await state()).toEqual(candidates.map(() => [false, undefined]));
    fake.restore('a');
    expect(await state()).toEqual(candidates.map(() => [true, 'ran']));
  }
  expect(onElected).toHaveBeenCalledTimes(2);
  await fake.close();
  expect([candidates[0]!.isLeader, fake.held]).toEqual([false, []]);
});

test("the cache's own locks are not among those taken, and reset() forgets counts", async () => {
  const fake = new FakeRedissonClient();
  await fake.getCache('prices', { ttl: '1m' }).putAfter(1, () => expect(fake.held).toEqual([]));
  expect(fake.taken).toEqual([]);
  const [semaphore, latch] = [fake.getSemaphore('s'), fake.getCountDownLatch('l')];
  await Promise.all([semaphore.trySetPermits(2), latch.trySetCount(2)]);
  fake.reset();
  expect([await semaphore.availablePermits(), await latch.getCount()]).toEqual([0, 0]);
});
