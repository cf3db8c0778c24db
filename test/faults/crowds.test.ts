import { describe, expect, test } from '@jest/globals';
import { useRedis } from '../support/use-redis.js';
import { holdKinds } from './primitives.js';
import { waiting } from './watch.js';

const CROWD = 100_000;

const env = useRedis('standalone');

interface Measurement {
  served: number;
  failed: number;
  whileWaiting: number;
  afterwards: number;
}

describe.each(['lock', 'permit', 'semaphore', 'latch'])('100,000 callers who wait for a %s', (kind) => {
  test.each(['served', 'aborted'])('take linear memory, and give it back when %s', async (ending) => {
    const worker = await env.spawn('faults/jobs.js', {}, ['--expose-gc']);
    const tenth = await worker.run<Measurement>('measureCrowd', kind, CROWD / 10, ending);
    const whole = await worker.run<Measurement>('measureCrowd', kind, CROWD, ending);

    expect(whole).toMatchObject(ending === 'served' ? { served: CROWD } : { failed: CROWD });
    expect(whole.whileWaiting).toBeLessThan(tenth.whileWaiting * 15);
    expect(whole.whileWaiting / CROWD).toBeLessThan(5000);
    expect(whole.afterwards).toBeLessThan(whole.whileWaiting / 20);
    expect(worker.stderr).toBe('');
  });
});

describe('past maxWaiters', () => {
  const overflow = { code: 'LIMIT_EXCEEDED', message: expect.stringContaining('maxWaiters') };

  test.each(holdKinds)(
    'a caller for a $kind is refused, until a waiter has left',
    async ({ open, rival }) => {
      const name = env.name();
      const client = env.client({ maxWaiters: 2 });
      const hold = await rival(env.client(), name).lock();
      const leaver = new AbortController();
      const wait = (signal?: AbortSignal) =>
        waiting(name, () => open(client, name).withLock(() => 'in', { signal }));
      const first = await wait();
      await wait(leaver.signal);

      await expect(open(client, name).lock()).rejects.toMatchObject(overflow);

      leaver.abort();
      const last = await wait();
      await hold.release();
      expect(await Promise.all([first.outcome, last.outcome])).toEqual(['in', 'in']);
    },
  );

  test('the limit covers all names and primitives, and spares callers who need not wait', async () => {
    const client = env.client({ maxWaiters: 1 });
    const limiter = client.getRateLimiter('limiter', { rate: 1, per: '1h' });
    await Promise.all([limiter.acquire(), client.getCountDownLatch('latch').trySetCount(1)]);
    await waiting('empty', () => client.getSemaphore('empty').acquire());

    await expect(client.getSemaphore('also empty').acquire()).rejects.toMatchObject(overflow);
    await expect(client.getCountDownLatch('latch').await()).rejects.toMatchObject(overflow);
    await expect(limiter.acquire()).rejects.toMatchObject(overflow);
    expect(await client.getLock('free').withLock(() => 'in')).toBe('in');
  });
});
