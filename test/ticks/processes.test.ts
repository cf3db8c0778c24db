import { expect, it } from '@jest/globals';
import type { Worker } from '../support/spawn.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import type { Replica } from './jobs.js';

const redis = useRedis('standalone');
const spawn = (count: number) =>
  Promise.all(Array.from({ length: count }, () => redis.spawn('ticks/jobs.js')));
const begin = (worker: Worker, replica: Omit<Replica, 'redis'>) =>
  worker.run('schedule', { redis: { ...redis.options, lockWatchdogTimeout: '3s' }, ...replica });
const runs = (workers: Worker[]) => workers.flatMap((worker) => worker.emitted('ran')).length;

it.each([
  ['@Cron', '* * * * * *'],
  ['@Interval', 1000],
])(
  '%s runs every tick once, with clocks 5 s apart, through a kill, a deploy and a blocked event loop',
  async (_, schedule) => {
    const workers = await spawn(3);
    const [slow, killed, fast] = workers as [Worker, Worker, Worker];
    const moreRuns = (count: number, from = runs(workers)) => until(() => runs(workers) >= from + count);
    const stop = (worker: Worker) => (worker.signal('stop'), worker.event('stopped'));
    const announced = async () =>
      (await redis.admin.zrange('nestjs-redisson:ticks:{Billing.bill}', '0', '-1')).filter((member) =>
        /^\d+$/.test(member),
      );

    await Promise.all([begin(slow, { schedule, skew: -2500 }), begin(killed, { schedule, skew: -2500 })]);
    await moreRuns(2);
    // A tick that is claimed and not begun dies with its process, so the kill comes at a known state.
    await until(async () => {
      killed.pause();
      const isIdle = (await redis.keys('*job:*')).length === 0;
      if (!isIdle) killed.resume();
      return isIdle;
    });
    await killed.kill();
    await moreRuns(1);
    await begin(fast, { schedule, skew: 2500 });
    await stop(slow);
    await moreRuns(4);
    await fast.run('blockEventLoop', 3200);
    await moreRuns(4);
    await stop(fast);

    const ticks = (await announced()).map(Number).sort((a, b) => a - b);
    expect(ticks).toEqual(ticks.map((_, index) => ticks[0]! + 1000 * index));
    const left = await redis.admin.zcard('nestjs-redisson:ticks-due:{Billing.bill}');
    expect(runs(workers) + left).toBe(ticks.length);
    expect(runs(workers)).toBeGreaterThan(10);
  },
  120_000,
);

it.each([true, false])(
  'with rerun %s, the tick of a killed process is run again or not',
  async (rerun) => {
    const workers = await spawn(2);
    // One tick a year, so the only one is that which the test makes due.
    const replica = { schedule: '0 0 1 1 *', options: { rerun }, slow: true, disabled: true };
    await Promise.all(workers.map((worker) => begin(worker, replica)));
    const [first, second] = workers as [Worker, Worker];
    const tick = Date.UTC(new Date().getUTCFullYear() + 1, 5);
    first.start('callAt', tick);
    await first.event('ran');
    second.signal('finish');
    const standingBy = second.run('callAt', tick);
    await first.kill();
    await standingBy;
    expect(runs([second])).toBe(rerun ? 1 : 0);
  },
  120_000,
);
