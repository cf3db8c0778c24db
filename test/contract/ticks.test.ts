import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { describe, expect, it, jest } from '@jest/globals';
import { deferred, until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { useBackends } from './backends.js';

const redis = useRedis();

describe.each(useBackends(redis))("a job's ticks in $backend", (on) => {
  const replica = (settings = {}, client = on.client()) => {
    const ticks = client.getTicks('job', { overlap: false, rerun: false, waitTime: undefined, ...settings });
    return (times: number[], job: () => Promise<unknown>) => ticks.run(times, 1000, job);
  };

  /** Starts tick 1, which lasts until `end` is resolved. */
  async function slowTick(settings = {}, client = on.client()) {
    const [entered, end] = [deferred(), deferred()];
    const outcome = replica(settings, client)([1], () => (entered.resolve(), end.promise)).catch(
      (error) => error.code,
    );
    await entered.promise;
    return { end, outcome };
  }

  /** Announces tick 2 from a replica that then goes away. */
  async function announceAndLeave() {
    const client = on.client();
    const waiting = deferred();
    const onWait = () => waiting.resolve();
    subscribe('nestjs-redisson:wait', onWait);
    const call = replica({}, client)([2], () => Promise.reject(new Error('It overlapped')));
    await waiting.promise;
    unsubscribe('nestjs-redisson:wait', onWait);
    await client.close();
    await call;
  }

  it.each([{}, { overlap: true }, { rerun: true }])(
    'run once each, whoever announces them, with %j',
    async (settings) => {
      const replicas = [replica(settings), replica(settings), replica(settings)];
      const job = jest.fn(async () => {});
      await Promise.all(replicas.map((run, n) => run([1, 2, 3, 4 + n], job)));
      await replicas[0]!([1, 6], job);
      expect(job).toHaveBeenCalledTimes(6);
    },
  );

  it.each([false, true])('count as run when the job throws, with rerun %s', async (rerun) => {
    const job = jest.fn(() => Promise.reject(new Error('failed')));
    await expect(replica({ rerun })([1, 2], job)).rejects.toThrow('failed');
    await replica({ rerun })([1, 2], job);
    expect(job).toHaveBeenCalledTimes(2);
    expect(on.logs).toEqual(['The job "job" failed: failed']);
  });

  it('wait for a slow run, and outlive the replica that announced them', async () => {
    const first = await slowTick();
    await announceAndLeave();
    first.end.resolve();
    await first.outcome;
    expect(await replica()([], async () => 'ran')).toBe('ran');
  });

  it('are skipped, with a warning, once they have waited for longer than waitTime', async () => {
    const first = await slowTick({ waitTime: 1 });
    await announceAndLeave();
    const announcedBy = Date.now();
    await until(() => Date.now() > announcedBy + 2);
    first.end.resolve();
    await first.outcome;
    expect(await replica()([2], async () => 'ran')).toBeUndefined();
    expect(on.logs).toEqual([expect.stringContaining('1 of its ticks were skipped')]);
  });

  it('overlap if allowed', async () => {
    const first = await slowTick({ overlap: true });
    expect(await replica({ overlap: true })([2], async () => 'ran')).toBe('ran');
    first.end.resolve();
    await first.outcome;
  });
});
