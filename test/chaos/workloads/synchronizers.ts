import { randomUUID } from 'node:crypto';
import { clock, type LimiterRule } from '../history.js';
import { exclusive, occupy, type Step, WAIT } from './workload.js';

export const PERMITS = 3;
export const POOL = 'pool';
/** Killed workers take a counter semaphore's permits with them, so everyone moves to a new one this often. */
const SEMAPHORE_LIFE = 4000;
const LATCH_COUNT = 3;

export const permitSemaphore: Step = async ({ client, history, random }) => {
  const permits = random.pick([1, 1, 2]);
  const claim = { ...exclusive(POOL), share: permits, capacity: PERMITS };
  await client
    .getPermitExpirableSemaphore(POOL, { permits: PERMITS })
    .withPermit((hold) => occupy(history, hold, [claim], random.between(20, 80)), {
      permits,
      waitTime: WAIT,
    });
  return true;
};

export const counterSemaphore: Step = async ({ client, history, random }) => {
  const calledAt = clock();
  const name = `spaces:${Math.floor(calledAt / SEMAPHORE_LIFE)}`;
  const semaphore = client.getSemaphore(name);
  await semaphore.trySetPermits(PERMITS);

  const amend = history.record('loan', { name, state: 'open', from: calledAt, until: calledAt });
  const acquired = await semaphore.tryAcquire({ waitTime: 500 }).catch((error: unknown) => {
    amend({ state: 'acquireFailed', until: clock() });
    throw error;
  });
  if (!acquired) {
    amend({ state: 'refused' });
    return false;
  }
  const claim = { name, share: 1, capacity: PERMITS, calledAt };
  await occupy(history, { held: true }, [claim], random.between(40, 160));
  const from = clock();
  await semaphore.release();
  amend({ state: 'returned', from, until: clock() });
  return true;
};

function limiter(name: string, rule: LimiterRule): Step {
  return async ({ client, history, random }) => {
    const from = clock();
    const granted = await client
      .getRateLimiter(name, rule)
      .tryAcquire({ waitTime: random.pick([0, 0, 100]) });
    if (granted) history.record('charge', { name, ...rule, from, until: clock() });
    return granted;
  };
}

export const windowLimiter = limiter('window', { rate: 8, per: 500 });
export const burstLimiter = limiter('bucket', { rate: 8, per: 500, burst: 4 });

/** Sets a new latch, asks any workers to count it down, and waits. */
export const latchAwait: Step = async ({ client, database, history }) => {
  const name = `gate:${randomUUID()}`;
  const latch = client.getCountDownLatch(name);
  const setAt = clock();
  await latch.trySetCount(LATCH_COUNT);
  history.record('latchSet', { name, count: LATCH_COUNT, from: setAt, until: clock() });
  await database.rpush('errands', ...Array<string>(LATCH_COUNT).fill(name));

  const opened = await latch.await({ waitTime: 1000 });
  const from = clock();
  const count = opened ? 0 : await latch.getCount();
  history.record('latchSeen', { name, count, from, until: clock() });
  return opened;
};

export const latchCountDown: Step = async ({ client, database, history }) => {
  const name = await database.lpop('errands');
  if (name === null) return false;
  const amend = history.record('countDown', { name, from: clock() });
  await client.getCountDownLatch(name).countDown();
  amend({ until: clock() });
  return true;
};
