import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { PATIENTLY, type Taken } from './versions.js';

const redis = useRedis('standalone');

it('takes turns at a hot lock with the released version, whose releases push nothing', async () => {
  const proxy = await redis.proxy();
  const released = await redis.spawn('released/released.jobs.js');
  await released.run('stopPolling');
  const turns = { ours: 0, theirs: 0 };
  let [inside, isOver] = [0, false];
  const section = async (side: keyof typeof turns) => {
    expect(++inside).toBe(1);
    await sleep(3);
    turns[side]++;
    inside--;
  };
  const ours = async () => {
    const lock = redis.client({ url: proxy.url }).getLock('a');
    while (!isOver) await lock.withLock(() => section('ours'));
  };
  // Two processes, so that the released version finds the lock hot and may grant it in a release.
  const theirs = async (worker = released) => {
    while (!isOver) {
      const { id } = await worker.run<Taken>('take', 'lock', 'a', PATIENTLY);
      await section('theirs');
      await worker.run('release', id);
    }
  };
  const loops = Promise.all([
    ours(),
    ours(),
    theirs(),
    theirs(await redis.spawn('released/released.jobs.js')),
  ]);
  await Promise.race([loops, until(() => turns.ours >= 100 && turns.theirs >= 100, { timeout: 20_000 })]);
  isOver = true;
  await loops;
  expect(proxy.count('blpop')).toBeGreaterThan(0);
});
