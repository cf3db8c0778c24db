import { expect, test } from '@jest/globals';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis('standalone');
const calls = async (command: string) =>
  Number(
    new RegExp(`cmdstat_${command}:calls=(\\d+)`).exec(await redis.admin.info('commandstats'))?.[1] ?? 0,
  );

test('lines for 6,000 names share their polls, and still hear a release', async () => {
  const NAMES = 6000;
  const worker = await redis.spawn('efficiency/jobs.js', { commandTimeout: '1m' });
  const holder = await redis.spawn('efficiency/jobs.js', { commandTimeout: '1m', lockWatchdogTimeout: '1h' });
  const held = holder.run('holdMany', NAMES);
  await holder.event('holding');
  const served = worker.run('waitForMany', NAMES);
  await until(async () => (await redis.admin.pubsub('CHANNELS', 'redisson_*')).length === 2 * NAMES, {
    timeout: 50_000,
  });
  // Each refusal names a holder, and the first ones are over once every line has had a few.
  await until(async () => (await calls('hrandfield')) >= 4 * NAMES, { timeout: 50_000 });
  const [started, before] = [performance.now(), await calls('hrandfield')];
  await until(async () => (await calls('hrandfield')) >= before + 2 * NAMES, { timeout: 50_000 });
  // Polling once a second would take two seconds at most. A busy machine only adds to the time.
  expect(performance.now() - started).toBeGreaterThan(2500);
  holder.signal('release');
  expect([await held, await served]).toEqual([NAMES, NAMES]);
}, 180_000);

test('more locks than one wave of renewals are all renewed', async () => {
  const holder = await redis.spawn('efficiency/jobs.js', {
    commandTimeout: '1m',
    lockWatchdogTimeout: '15s',
  });
  const held = holder.run('holdMany', 12_000);
  await holder.event('holding');
  for (const name of ['order:0', 'order:11999']) await redis.admin.pexpire(name, 60_000);
  await until(
    async () => Math.max(await redis.admin.pttl('order:0'), await redis.admin.pttl('order:11999')) <= 15_000,
  );
  holder.signal('release');
  expect(await held).toBe(12_000);
});

test.each([
  ['ten at a time', () => 10],
  ['all at once', (keys: number) => keys],
])(
  'a unit that writes 10,000 keys %s costs about as much for each as one that writes 1,000',
  async (_, atOnce) => {
    async function costPerKey(keys: number) {
      const options = { commandTimeout: '1m', lockWatchdogTimeout: '1h' };
      const worker = await redis.spawn('efficiency/jobs.js', options, ['--expose-gc']);
      await redis.admin.config('RESETSTAT');
      const cost = await worker.run<Record<string, number>>('writeInUnit', keys, atOnce(keys));
      // This counts the commands inside scripts too.
      const commands = Number(/total_commands_processed:(\d+)/.exec(await redis.admin.info('stats'))![1]);
      expect(await redis.admin.dbsize()).toBe(0);
      return [cost.functionCalls!, cost.bytes!, commands].map((total) => total / keys);
    }
    const [few, many] = [await costPerKey(1000), await costPerKey(10_000)];
    for (const [index, cost] of many.entries()) {
      expect(cost).toBeGreaterThan(1);
      expect(cost).toBeLessThan(1.5 * few[index]!);
    }
  },
  180_000,
);
