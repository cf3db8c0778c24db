import type { RedissonClient } from 'nestjs-redisson';
import { until } from '../support/until.js';
import { callEverything, everyCall, holdKinds, isFree, limiterKinds, PERMITS } from './primitives.js';
import { waiting } from './watch.js';

/**
 * Holds, awaits and uses everything under one hash tag, so that one master or slot carries it all.
 * The returned checks say whether it all came through whatever happened in between.
 */
export async function putEverythingAtStake(tag: string, holder: RedissonClient, other: RedissonClient) {
  const held = await Promise.all(
    holdKinds.map(async ({ kind, open, rival }) => {
      const name = `${tag}${kind}`;
      const hold = await open(holder, name).lock();
      const waiter = await waiting(name, () => rival(other, name).withLock(() => kind));
      return { hold, waiter, rival: rival(other, name) };
    }),
  );
  const semaphore = holder.getSemaphore(`${tag}semaphore`);
  const latch = holder.getCountDownLatch(`${tag}latch`);
  const limiters = limiterKinds.map(({ kind, open }) => open(holder, `${tag}${kind}`));
  const election = holder.getLeaderElection(`${tag}leader`);
  let terms = 0;

  await latch.trySetCount(1);
  await Promise.all(limiters.map((limiter) => limiter.acquire()));
  const permit = await waiting(semaphore.name, () => other.getSemaphore(semaphore.name).acquire());
  const opening = await waiting(latch.name, () => other.getCountDownLatch(latch.name).await());
  // Last, because a confirmed grant also shows that the replicas have all that came before it.
  await election.start(() => terms++);

  return {
    /** Waits until a hold can only have lasted by being renewed from now on, and lists those that have not. */
    async lostAfter(lease: number): Promise<string[]> {
      const expiresAt = performance.now() + lease;
      await until(() => performance.now() > expiresAt);
      const lost = election.isLeader && terms === 1 ? [] : ['the leadership'];
      for (const { hold, rival } of held) {
        if (!hold.held) lost.push(hold.signal.reason.message);
        else if (await isFree(rival)) lost.push(`${hold.name}, unnoticed`);
      }
      return lost;
    },

    /** Makes way for every waiter. Compare the result with `SETTLED`. */
    async settle() {
      const entered: string[] = [];
      for (const { hold, waiter } of held) {
        await hold.release();
        entered.push(await waiter.outcome);
      }
      await Promise.all([semaphore.release(), latch.countDown(), permit.outcome]);
      return {
        entered,
        latchOpened: await opening.outcome,
        semaphorePermits: await semaphore.availablePermits(),
        limiterPermits: await Promise.all(limiters.map((limiter) => limiter.availablePermits())),
        laterCalls: await callEverything(holder, `${tag}after`),
      };
    },
  };
}

export const SETTLED = {
  entered: holdKinds.map(({ kind }) => kind),
  latchOpened: true,
  semaphorePermits: 0,
  limiterPermits: limiterKinds.map(() => PERMITS - 1),
  laterCalls: everyCall('ok'),
};
