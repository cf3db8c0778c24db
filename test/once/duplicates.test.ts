import { expect, it } from '@jest/globals';
import { deferred, until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis('standalone');
const DUPLICATES = 10_000;

async function getsOf(work: () => Promise<void>): Promise<number> {
  await redis.admin.config('RESETSTAT');
  await work();
  return Number(/cmdstat_get:calls=(\d+)/.exec(await redis.admin.info('commandstats'))![1]);
}

it('duplicates of a finished run share one read of its record, and no object', async () => {
  const once = redis.client().getOnce('hooks', { ttl: '1h' });
  await once.run('key', () => ({ id: 1 }));
  const gets = await getsOf(async () => {
    const results = await Promise.all(Array.from({ length: DUPLICATES }, () => once.run('key', () => ({}))));
    expect(new Set(results).size).toBe(DUPLICATES);
    expect(new Set(results.map((result) => JSON.stringify(result)))).toEqual(new Set(['{"id":1}']));
  });
  expect(gets).toBe(1);
});

it("duplicates that wait for another process's run share their reads too", async () => {
  const [first, other] = [redis.client(), redis.client()];
  const [entered, end] = [deferred(), deferred<string>()];
  const running = first.getOnce('hooks', { ttl: '1h' }).run('key', () => {
    entered.resolve();
    return end.promise;
  });
  await entered.promise;
  const once = other.getOnce('hooks', { ttl: '1h' });
  const gets = await getsOf(async () => {
    const results = Promise.all(Array.from({ length: DUPLICATES }, () => once.run('key', () => 'again')));
    await until(async () => (await redis.admin.pubsub('CHANNELS', '*hooks*')).length > 0);
    end.resolve('first');
    expect(new Set([await running, ...(await results)])).toEqual(new Set(['first']));
  });
  expect(gets).toBeLessThan(10);
});
