import { expect, test } from '@jest/globals';
import { freezeUntil, range } from '../locks/helpers.js';
import { useRedis } from '../locks/use-redis.js';
import { until } from '../support/until.js';

const env = useRedis('standalone');

async function behindLatency(latency: number, options = {}) {
  const proxy = await env.proxy();
  const client = env.client({ url: proxy.url, ...options });
  await client.connect();
  proxy.delayReplies(latency);
  return client;
}

test('callers far back in a line that keeps moving leave when their waitTime ends', async () => {
  const [CALLERS, LATENCY, WAIT_TIME] = [300, 20, 200];
  const semaphore = (await behindLatency(LATENCY)).getPermitExpirableSemaphore('pool', { permits: 2 });
  const call = () => semaphore.withPermit(() => 'ran', { waitTime: WAIT_TIME }).catch((error) => error.code);
  const outcomes = await Promise.all(range(CALLERS).map(call));
  expect(new Set(outcomes)).toEqual(new Set(['ran', 'LIMIT_EXCEEDED']));
  // A round trip serves two at most, and a slower machine serves fewer in the time.
  expect(outcomes.filter((outcome) => outcome === 'ran').length).toBeLessThan((4 * WAIT_TIME) / LATENCY);
});

test('a crowd with a short waitTime is not refused a lock that is free for all of them', async () => {
  const lock = (await behindLatency(20)).getReadWriteLock('name').readLock();
  const holds = await Promise.all(range(3000).map(() => lock.tryLock({ waitTime: 50 })));
  expect(holds.filter((hold) => hold === null)).toHaveLength(0);
});

test('commandTimeout starts when a call is sent, so work that blocks its tick does not fail it', async () => {
  const TIMEOUT = 1500;
  const client = await behindLatency(50, { commandTimeout: TIMEOUT });
  const attempt = client.getLock('name').tryLock();
  freezeUntil(performance.now() + TIMEOUT + 100);
  expect((await attempt)?.held).toBe(true);
});

test('long waits for over a thousand names do not flood the log', async () => {
  const client = env.client();
  const locks = range(1200).map((index) => client.getLock(`name:${index}`));
  await Promise.all(locks.map((lock) => lock.lock()));
  const waits = Promise.all(locks.map((lock) => lock.tryLock({ waitTime: '7s' })));
  await until(() => env.logs.length > 0);
  const firstWarningAt = performance.now();
  await waits;
  const seconds = Math.ceil((performance.now() - firstWarningAt) / 1000);
  expect(env.logs.length).toBeLessThanOrEqual(10 * (seconds + 1));
});
