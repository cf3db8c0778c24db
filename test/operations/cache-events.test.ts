import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { afterEach, beforeEach, expect, test } from '@jest/globals';
import { unitOfWork } from 'nestjs-redisson';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();
const STEPS = ['miss', 'wait', 'store', 'discard', 'hide', 'evict'];
const caller = new AsyncLocalStorage<string>();

let seen: { by: string | undefined; step: string; event: Record<string, unknown> }[];
const listener = (event, channel) =>
  void seen.push({ by: caller.getStore(), step: channel.split('cache-')[1], event });
const stepsOf = (name?: string) => seen.filter(({ by }) => by === name).map(({ step }) => step);
const open = () => redis.client().getCache<number>('products', { ttl: '1m' });

beforeEach(() => {
  seen = [];
  for (const step of STEPS) subscribe(`nestjs-redisson:cache-${step}`, listener);
});
afterEach(() => {
  for (const step of STEPS) unsubscribe(`nestjs-redisson:cache-${step}`, listener);
});

/** Starts a call whose load or write stalls, and resolves with the way to finish it. */
async function stalled(name: string, call: (work: () => Promise<number>) => Promise<unknown>) {
  let resume: ((value: number) => void) | undefined;
  const done = caller.run(name, () => call(() => new Promise((resolve) => (resume = resolve))));
  await until(() => resume !== undefined);
  return () => (resume!(1), done);
}

test('one reader stores, and each of the others waits once, in its own context', async () => {
  const [here, there] = [open(), open()];
  const finish = await stalled('loader', (load) => here.getOrLoad(7, load));
  const others = [here, there, there].map((cache, i) =>
    caller.run(`${i}`, () => cache.getOrLoad(7, () => 2)),
  );
  await until(() => seen.filter(({ step }) => step === 'wait').length === 3);
  await finish();
  expect(await Promise.all(others)).toEqual([1, 1, 1]);

  expect(stepsOf('loader')).toEqual(['miss', 'store']);
  for (const name of '012') expect(stepsOf(name)).toEqual(['miss', 'wait']);
  const { event } = seen.at(-1)!;
  expect(event).toEqual({ cache: 'products', key: '7', ttl: expect.any(Number) });
  expect(event.ttl).toBeGreaterThanOrEqual(54_000);
  expect(event.ttl).toBeLessThanOrEqual(60_000);
});

test.each([
  ['load', 'getOrLoad', ['miss', 'discard']],
  ['put', 'putAfter', ['hide', 'discard', 'evict']],
] as const)('a %s that an eviction overtakes is discarded', async (_, method, steps) => {
  const cache = open();
  const finish = await stalled('slow', (work) => cache[method](7, work));
  await cache.evict(7);
  await finish();
  expect(stepsOf('slow')).toEqual(steps);
  expect(stepsOf()).toEqual(['evict']);
  expect(await cache.get(7)).toBeUndefined();
});

test('a value that is never cached is neither stored nor discarded', async () => {
  await redis
    .client()
    .getCache('products', { ttl: '1m' })
    .getOrLoad(7, () => undefined);
  expect(stepsOf()).toEqual(['miss']);
});

test('a writer waits for the one before it', async () => {
  const finish = await stalled('first', (write) => open().putAfter(7, write));
  const second = caller.run('second', () => open().evictAfter(7, () => {}));
  await until(() => stepsOf('second').length > 0);
  await finish();
  await second;
  expect(stepsOf('first')).toEqual(['hide', 'store']);
  expect(stepsOf('second')).toEqual(['wait', 'hide', 'evict']);
});

test('an eviction names its tags, or only its cache', async () => {
  const cache = open();
  await cache.evictTagsAfter(['b', 7], () => {});
  await cache.clear();
  expect(seen.map(({ step, event }) => [step, event])).toEqual([
    ['hide', { cache: 'products', tags: ['7', 'b'] }],
    ['evict', { cache: 'products', tags: ['7', 'b'] }],
    ['evict', { cache: 'products' }],
  ]);
});

test('a unit of work stores nothing, and evicts when it ends', async () => {
  const cache = open();
  await unitOfWork(async () => {
    await cache.evictTags(['a', 'b']);
    await cache.getOrLoad(7, () => 1);
    expect(stepsOf()).toEqual(['hide', 'miss', 'discard']);
  });
  expect(stepsOf().slice(3)).toEqual(['evict']);
});
