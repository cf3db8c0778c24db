import { describe, expect, it } from '@jest/globals';
import { RedissonThrottlerStorage } from 'nestjs-redisson/throttler';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { useBackends } from './backends.js';

const redis = useRedis();
const HOUR = 3_600_000;

describe.each(useBackends(redis))('the throttler storage in $backend', (on) => {
  const open = () => new RedissonThrottlerStorage(on.client());

  it.each([HOUR, 0])('passes exactly the limit of a rush, with a block of %i ms', async (block) => {
    const storages = [open(), open(), open()];
    const hits = Array.from({ length: 300 }, (_, n) =>
      storages[n % 3]!.increment('key', HOUR, 40, block, 'a'),
    );
    const passed = (await Promise.all(hits)).filter(({ isBlocked }) => !isBlocked);
    expect(new Set(passed.map(({ totalHits }) => totalHits)).size).toBe(40);
    expect(passed).toHaveLength(40);
  });

  it('keeps keys and throttlers apart, whatever their text', async () => {
    const storage = open();
    const long = 'x'.repeat(5000);
    const pairs = [
      ['a', 'b:c'],
      ['a:b', 'c'],
      ['a', '{b}'],
      ['a', 'b'],
      ['b', 'b'],
      ['a', ''],
      ['a', long],
      ['a', `${long}y`],
    ];
    for (const expected of [false, true]) {
      const answers = await Promise.all(
        pairs.map(([name, key]) => storage.increment(key!, HOUR, 1, HOUR, name!)),
      );
      expect(answers.map(({ isBlocked }) => isBlocked)).toEqual(pairs.map(() => expected));
    }
    for (const key of await on.keys()) expect(key.length).toBeLessThan(400);
  });

  it('starts afresh when a block ends, and keeps no key for ever', async () => {
    const storage = open();
    const hit = () => storage.increment('key', HOUR, 2, 100, 'default');
    const rush = await Promise.all([hit(), hit(), hit()]);
    expect(rush.map(({ isBlocked }) => isBlocked)).toEqual([false, false, true]);
    expect(await until(() => hit().then((answer) => !answer.isBlocked && answer))).toMatchObject({
      totalHits: 1,
    });
    for (const key of await on.keys()) expect(await redis.admin.pttl(key)).toBeGreaterThan(0);
  });

  it('takes endless limits and times, and refuses bad ones', async () => {
    const storage = open();
    expect(await storage.increment('key', Infinity, Infinity, Infinity, 'a')).toMatchObject({
      isBlocked: false,
    });
    expect(await storage.increment('key', 0.5, 0, Infinity, 'b')).toMatchObject({ isBlocked: true });
    await expect(storage.increment('key', -1, 1, 0, 'a')).rejects.toThrow(/ttl must be/);
    await expect(storage.increment('key', 1, NaN, 0, 'a')).rejects.toThrow(/limit must be/);
    expect(() => new RedissonThrottlerStorage('redis://:secret@host' as never)).toThrow(
      /^(?!.*secret).*needs a RedissonClient/,
    );
  });
});
