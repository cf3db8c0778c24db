import { describe, expect, test } from '@jest/globals';
import { InvalidArgumentError, LockLostError } from 'nestjs-redisson';
import { aborted, blocked } from '../locks/helpers.js';
import { useRedis } from '../locks/use-redis.js';
import { deferred } from '../support/until.js';
import { useBackends } from './backends.js';

const redis = useRedis();

describe.each(useBackends(redis))('on $backend', (on) => {
  const permits = (limit = 2) => on.client().getPermitExpirableSemaphore('pool', { permits: limit });

  test('a call cannot re-enter permits of which some have lapsed', async () => {
    const [ours, theirs] = [permits(), permits()];
    let outcome: unknown;
    const topUp = () =>
      ours.withPermit(
        async (hold) => {
          await aborted(hold.signal);
          await theirs.acquire();
          outcome = await ours.withPermit(() => 'entered', { permits: 2 }).catch((error: unknown) => error);
        },
        { permits: 2 },
      );
    await expect(ours.withPermit(topUp, { leaseTime: 1500 })).rejects.toThrow(LockLostError);
    expect(outcome).toBeInstanceOf(LockLostError);
  });

  test('a top-up does not wait behind a caller who waits for its permits', async () => {
    const pool = permits();
    const queued = deferred();
    const outer = pool.withPermit(() =>
      queued.promise.then(() => pool.withPermit(() => 'both', { permits: 2, waitTime: '5s' })),
    );
    const waiter = await blocked('pool', () => pool.withPermit(() => 'later', { permits: 2 }));
    queued.resolve();
    expect([await outer, await waiter.result]).toEqual(['both', 'later']);
  });

  test.each(['getLock', 'getFencedLock'] as const)('tokens never go down inside %s', async (outer) => {
    const client = on.client();
    const tokenOf = (...names: string[]) => client.getFencedLock(names).withLock((hold) => hold.fencingToken);
    const [first, both, again] = await client[outer]('a').withLock(async () => [
      await tokenOf('a'),
      await tokenOf('a', 'b'),
      await tokenOf('a'),
    ]);
    expect(both).toBeGreaterThan(first!);
    expect(again).toBe(both);
    expect(await tokenOf('a')).toBeGreaterThan(both!);
  });

  test('forceUnlock spares the permits of the same name', async () => {
    const client = on.client();
    const permit = await client.getPermitExpirableSemaphore('pool', { permits: 1 }).acquire();
    const lock = await client.getLock('pool').lock();
    expect(await client.getLock('pool').forceUnlock()).toBe(true);
    expect([lock.held, permit.held]).toEqual([false, true]);
    await permit.release();
  });

  test("an election's job re-enters its lock, and stop() waits for the job", async () => {
    const client = on.client();
    const election = client.getLeaderElection('nightly');
    await election.start(() => {});
    expect(await election.runIfLeader(() => client.getLock('nightly').withLock(() => 'inside'))).toBe(
      'inside',
    );

    const steps: string[] = [];
    const finish = deferred();
    const job = election.runIfLeader(() => finish.promise.then(() => steps.push('job')));
    const stopped = election.stop().then(() => steps.push('stopped'));
    expect(await client.getLock('nightly').isLocked()).toBe(true);
    finish.resolve();
    await Promise.all([job, stopped]);
    expect(steps).toEqual(['job', 'stopped']);
  });

  test('a rate is counted, and a caller who cannot be served in time is told when to retry', async () => {
    for (const burst of [undefined, 5]) {
      const limiter = on.client().getRateLimiter('api', { rate: 5, per: '5h', burst });
      await limiter.acquire({ permits: 3 });
      expect([await limiter.availablePermits(), await limiter.tryAcquire({ permits: 3 })]).toEqual([
        2,
        false,
      ]);
      const { retryAfter } = await limiter.acquire({ permits: 3, waitTime: '1m' }).catch((error) => error);
      expect(Math.round(retryAfter / 3_600_000)).toBe(burst ? 1 : 5);
    }
  });

  test('methods that return a promise reject on bad input, and never throw', async () => {
    const client = on.client();
    const bad = 1 as never;
    const [lock, pool, semaphore] = [client.getLock('a'), permits(), client.getSemaphore('s')];
    const [latch, election] = [client.getCountDownLatch('l'), client.getLeaderElection('e')];
    const limiter = client.getRateLimiter('r', { rate: 5, per: '1s' });
    const cache = client.getCache('c', { ttl: '1m' });
    const [hold, started] = [await lock.lock(), client.getLeaderElection('f')];
    await started.start(() => {});
    const calls = [
      [lock.withLock(bad), lock.lock(bad), lock.tryLock(bad), hold.run(bad), hold.extend(-1)],
      [pool.withPermit(bad), pool.acquire(bad), pool.tryAcquire(bad)],
      [semaphore.trySetPermits(-1), semaphore.acquire(bad), semaphore.tryAcquire(bad)],
      [semaphore.release(-1), semaphore.addPermits(0.5), latch.trySetCount(-1), latch.await(bad)],
      [limiter.acquire(bad), limiter.tryAcquire(bad), limiter.acquire({ permits: 50 })],
      [election.start(bad), election.runIfLeader(bad), started.start(() => {}), client.inspect('')],
      [
        cache.get(NaN),
        cache.getOrLoad('k', bad),
        cache.putAfter('k', bad),
        cache.evictAfter('k', bad),
        cache.evict(NaN),
      ],
    ].flat();
    const errors = await Promise.all(calls.map((call) => call.catch((error: unknown) => error)));
    expect(errors).toEqual(calls.map(() => expect.any(InvalidArgumentError)));
  });
});
