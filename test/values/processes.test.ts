import { expect, it } from '@jest/globals';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();
const spawnTwo = () => Promise.all([redis.spawn('values/jobs.js'), redis.spawn('values/jobs.js')]);

it('returns huge values without storing them, in a heap of 256 MB', async () => {
  const worker = await redis.spawn('values/jobs.js', {}, ['--max-old-space-size=256']);
  for (const kind of [
    'an 8 MB Buffer',
    '8 million numbers',
    '3 million numbers after a Date',
    'a million rows',
    'a sparse array',
  ])
    expect([kind, await worker.run('cacheHuge', kind)]).toEqual([
      kind,
      { isReturned: true, isStored: false },
    ]);
  expect(worker.emitted('log')).toEqual([expect.stringContaining('maxValueBytes')]);
});

it('takes an entry of an unknown class for a miss, and learns the class by loading', async () => {
  const [a, b] = await spawnTwo();
  for (const key of ['one', 'two']) await a.run('loadInvoice', key);
  expect([await b.run('loadInvoice', 'one'), await b.run('loadInvoice', 'two')]).toEqual([b.pid, a.pid]);
});

it('gives a duplicate a clear error until its process knows the class of the result', async () => {
  const [a, b] = await spawnTwo();
  await a.run('issueOnce', 'one');
  await expect(b.run('issueOnce', 'one')).rejects.toMatchObject({
    code: 'RESULT_UNAVAILABLE',
    message: expect.stringContaining('`type`'),
  });
  expect(await b.run('issueOnce', 'one', true)).toBe(a.pid);
  await b.run('issueOnce', 'two');
  expect(await b.run('issueOnce', 'one')).toBe(a.pid);
});
