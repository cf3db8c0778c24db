import { expect, it } from '@jest/globals';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();

it('events that reach three processes three times each are handled once, with one answer', async () => {
  const workers = await Promise.all([0, 1, 2].map(() => redis.spawn('once/jobs.js')));
  const events = Array.from({ length: 100 }, (_, id) => id);
  const answers = await Promise.all(workers.map((worker) => worker.run<string[]>('deliver', events)));
  expect(workers.flatMap((worker) => worker.emitted<number>('ran')).sort((a, b) => a - b)).toEqual(events);
  expect(new Set(answers.flat()).size).toBe(events.length);
});

it('a duplicate takes over from a process that dies', async () => {
  const worker = await redis.spawn('once/jobs.js', { lockWatchdogTimeout: '2s' });
  worker.start('hang', 7);
  await worker.event('ran');
  const duplicate = redis
    .client()
    .getOnce('hooks', { ttl: '1h' })
    .run(7, () => 'taken over');
  await worker.kill();
  expect(await duplicate).toBe('taken over');
});
