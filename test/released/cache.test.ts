import { expect, it } from '@jest/globals';
import type { Worker } from '../support/spawn.js';
import { useRedis } from '../support/use-redis.js';
import { eachWay } from './versions.js';

const redis = useRedis();
const KEY = 'row';
const TAGS = ['t'];

const run = (worker: Worker, step: string, name: string, value: string, tags?: string[]) =>
  worker.run<{ value: string }>('cache', step, name, KEY, { value, tags }).then((result) => result.value);
const call = (worker: Worker, name: string, method: string, ...args: unknown[]) =>
  worker.run('call', ['getCache', name, { ttl: '1h' }], method, ...args);

/** Resolves once the step's callback is running, to a function that lets it finish. */
async function begin(worker: Worker, step: string, name: string, value: string, tags?: string[]) {
  const gate = `${name} ${value}`;
  const result = worker.run('cache', step, name, KEY, { value, gate, tags });
  await worker.event(gate);
  return () => {
    worker.signal(gate);
    return result;
  };
}

const CHANGES: [string, (worker: Worker, name: string) => Promise<unknown>, string | undefined][] = [
  ['putAfter', (worker, name) => run(worker, 'putAfter', name, 'new'), 'new'],
  ['evictAfter', (worker, name) => run(worker, 'evictAfter', name, 'new'), undefined],
  ['evict', (worker, name) => call(worker, name, 'evict', KEY), undefined],
  ['clear', (worker, name) => call(worker, name, 'clear'), undefined],
];

eachWay(redis, { polling: false }, (versions) => {
  it.each(CHANGES)("replaces a's value by b's %s", async (_, change, left) => {
    const { a, b } = versions;
    const name = versions.name();
    await run(a, 'getOrLoad', name, 'old');
    expect(await call(a, name, 'get', KEY)).toBe('old');
    await change(b, name);
    expect(await call(a, name, 'get', KEY)).toBe(left);
  });

  it.each(CHANGES)("voids a's slow load by b's %s", async (_, change, left) => {
    const { a, b } = versions;
    const name = versions.name();
    const finishLoad = await begin(a, 'getOrLoad', name, 'old');
    await change(b, name);
    await finishLoad();
    expect([await call(a, name, 'get', KEY), await call(b, name, 'get', KEY)]).toEqual([left, left]);
  });

  it("wakes b's reader with a's load", async () => {
    const { a, b } = versions;
    const name = versions.name();
    const finishLoad = await begin(a, 'getOrLoad', name, 'of a');
    const reader = await versions.asleep(b, name, run(b, 'getOrLoad', name, 'of b'));
    await finishLoad();
    expect(await reader.woken()).toBe('of a');
  });

  it("hides the entry during a's write, and stores nothing that b loads meanwhile", async () => {
    const { a, b } = versions;
    const name = versions.name();
    await run(b, 'getOrLoad', name, 'old');
    const finishWrite = await begin(a, 'evictAfter', name, 'new');
    expect(await call(b, name, 'get', KEY)).toBeUndefined();
    const finishLoad = await begin(b, 'getOrLoad', name, 'older than the write');
    await finishWrite();
    await finishLoad();
    expect(await call(a, name, 'get', KEY)).toBeUndefined();
  });

  it("does not store a's put over b's eviction", async () => {
    const { a, b } = versions;
    const name = versions.name();
    const finishWrite = await begin(a, 'putAfter', name, 'old');
    await call(b, name, 'evict', KEY);
    await finishWrite();
    expect(await call(b, name, 'get', KEY)).toBeUndefined();
  });

  it("makes b's writer wait for a's, and wakes it", async () => {
    const { a, b } = versions;
    const name = versions.name();
    const finishWrite = await begin(a, 'putAfter', name, 'first');
    const writer = await versions.asleep(b, name, run(b, 'putAfter', name, 'second'));
    await finishWrite();
    await writer.woken();
    expect(await call(a, name, 'get', KEY)).toBe('second');
  });

  it.each(['getOrLoad', 'putAfter'])(
    "serves b what a's %s stored with a tag, until b evicts it",
    async (step) => {
      const { a, b } = versions;
      const name = versions.name();
      await run(a, step, name, 'old', TAGS);
      expect(await run(b, 'getOrLoad', name, 'a miss', TAGS)).toBe('old');
      await call(b, name, 'evictTags', TAGS);
      expect([await call(a, name, 'get', KEY), await call(b, name, 'get', KEY)]).toEqual([
        undefined,
        undefined,
      ]);
    },
  );

  it("does not give b a's load that b's eviction of a tag overtook", async () => {
    const { a, b } = versions;
    const name = versions.name();
    const finishLoad = await begin(a, 'getOrLoad', name, 'old', TAGS);
    await call(b, name, 'evictTags', TAGS);
    const reader = await versions.asleep(b, name, run(b, 'getOrLoad', name, 'new'));
    await finishLoad();
    expect(await reader.woken()).toBe('new');
  });

  it("does not serve a's tagged read from b's entry, which no tag reaches", async () => {
    const { a, b } = versions;
    const name = versions.name();
    await run(b, 'getOrLoad', name, 'old');
    await call(a, name, 'evictTags', TAGS);
    expect([await run(a, 'getOrLoad', name, 'new', TAGS), await call(b, name, 'get', KEY)]).toEqual([
      'new',
      'new',
    ]);
  });

  it.each(CHANGES)("ends a's tagged entry by b's %s", async (_, change, left) => {
    const { a, b } = versions;
    const name = versions.name();
    await run(a, 'getOrLoad', name, 'old', TAGS);
    await change(b, name);
    expect(await call(a, name, 'get', KEY)).toBe(left);
  });
});
