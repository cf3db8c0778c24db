import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { spawnWorker, type Worker } from '../support/spawn.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();
const DATE = '{ at: 1970-01-01T00:00:00.000Z }';
let released: Worker, current: Worker;

beforeAll(async () => {
  released = await spawnWorker('released/released.jobs.js', redis.options);
  current = await spawnWorker('released/jobs.js', redis.options);
});
afterAll(() => Promise.all([released.kill(), current.kill()]));

describe.each(['cacheValue', 'recordValue'])('%s', (job) => {
  it.each([
    ['json', undefined, '{ id: 1 }'],
    ['date', 'richCodec', DATE],
    ['entity', 'type', `Order { lines: [ Line ${DATE} ] }`],
  ])('each version reads the %s that the other stored, with the option %s', async (value, option, shown) => {
    for (const [writer, reader] of [
      [released, current],
      [current, released],
    ]) {
      const setup = { name: redis.name(), value, option };
      await writer!.run(job, setup);
      expect(await reader!.run(job, setup)).toEqual({ ran: false, value: shown });
    }
  });

  it('what 0.2.0 turned into JSON is found as that', async () => {
    const setup = { name: redis.name(), value: 'date' };
    await released.run(job, setup);
    expect(await current.run(job, setup)).toEqual({
      ran: false,
      value: "{ at: '1970-01-01T00:00:00.000Z' }",
    });
  });
});

describe.each(['date', 'entity'])('a %s that is stored with no option', (value) => {
  it('is not run again by 0.2.0', async () => {
    const setup = { name: redis.name(), value };
    await current.run('recordValue', setup);
    expect(await released.run('recordValue', setup)).toMatchObject({ ran: false });
  });

  it("is a miss for 0.2.0, and each version's eviction reaches the other's entry", async () => {
    const setup = { name: redis.name(), value };
    const loads = async (worker: Worker) => (await worker.run<{ ran: boolean }>('cacheValue', setup)).ran;
    const evict = (worker: Worker) =>
      worker.run('call', ['getCache', setup.name, { ttl: '1h' }], 'evict', 'key');
    expect([await loads(current), await loads(current)]).toEqual([true, false]);
    await evict(released);
    expect([await loads(current), await loads(released), await loads(released)]).toEqual([true, true, false]);
    await evict(current);
    expect(await loads(released)).toBe(true);
  });
});
