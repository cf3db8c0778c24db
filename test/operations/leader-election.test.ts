import { describe, expect, test } from '@jest/globals';
import type { Hold } from 'nestjs-redisson';
import { deferred, until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

const JOBS = 'operations/jobs.js';
const redis = useRedis();

describe('an election', () => {
  test('passes on at once after a clean shutdown, and within one lease after a crash', async () => {
    const lease = 1500;
    const [first, second] = await Promise.all([
      redis.spawn(JOBS, { lockWatchdogTimeout: '10m', shutdownTimeout: '10m' }),
      redis.spawn(JOBS, { lockWatchdogTimeout: lease }),
    ]);
    expect(await first.run('campaign', 'boss')).toBe(true);
    expect(await second.run('campaign', 'boss')).toBe(false);
    expect(await first.close()).toBe(0);
    await second.event('elected', { timeout: 5000 });

    const third = redis.client().getLeaderElection('boss');
    await third.start(() => {});
    expect(third.isLeader).toBe(false);
    await second.kill();
    await until(() => third.isLeader, { timeout: lease + 1500 });
  });

  test('ends a lost term, and campaigns again', async () => {
    const election = redis.client({ lockWatchdogTimeout: 3000 }).getLeaderElection('boss');
    const terms: Hold[] = [];
    await election.start((hold) => terms.push(hold));
    await redis.admin.del('boss');
    await until(() => terms.length === 2);

    expect(terms[0]!.signal.reason).toMatchObject({ code: 'LOCK_LOST' });
    expect(election.isLeader).toBe(true);
    await election.stop();
    expect([election.isLeader, terms[1]!.signal.aborted, await redis.admin.exists('boss')]).toEqual([
      false,
      true,
      0,
    ]);
  });

  test('refuses a second candidate in one client, whose work might never run, and shows both', async () => {
    const client = redis.client();
    const [outbox, mailer] = [client.getLeaderElection('boss'), client.getLeaderElection('boss')];
    const startOutbox = () => outbox.start(() => {});
    const startMailer = () => mailer.start(() => {});
    await startOutbox();
    await expect(startMailer()).rejects.toMatchObject({
      detail: expect.stringContaining('"boss" has already been started in this client'),
      stack: expect.stringContaining('startMailer'),
      cause: { stack: expect.stringContaining('startOutbox') },
    });
    await outbox.stop();
    await startMailer();
    expect(mailer.isLeader).toBe(true);
  });

  test('hands over only when the running job has ended', async () => {
    const client = redis.client();
    const [leader, next] = [client, redis.client()].map((each) => each.getLeaderElection('boss'));
    await leader.start(() => {});
    await next.start(() => {});
    const work = deferred<string>();
    const job = leader.runIfLeader(() => work.promise);
    const stopped = leader.stop();

    expect(await leader.runIfLeader(() => 'late')).toBeUndefined();
    await until(async () => (await client.inspect('boss')).waiting === 1);
    expect(next.isLeader).toBe(false);
    work.resolve('done');
    await stopped;
    expect(await job).toBe('done');
    await until(() => next.isLeader);
  });

  test('can be stopped from inside its own job', async () => {
    const election = redis.client().getLeaderElection('boss');
    await election.start(() => {});
    await election.runIfLeader(() => election.stop());
    await election.stop();
    expect(await redis.admin.exists('boss')).toBe(0);
  });

  test('logs a failing callback and goes on leading; refuses a second start', async () => {
    const election = redis.client().getLeaderElection('boss');
    await election.start(() => Promise.reject(new Error('boom')));
    await until(() => redis.logs.some((line) => line.includes('boom')));

    expect(election.isLeader).toBe(true);
    await expect(election.start(() => {})).rejects.toThrow('already been started');
  });
});

describe('@OnOneInstance', () => {
  test('runs a 5 ms job once a tick on three replicas whose clocks differ by 2 s, and hands over', async () => {
    const replicas = await Promise.all(
      [-2000, 0, 2000].map(async (skew) => {
        const worker = await redis.spawn('operations/replica.jobs.js');
        worker.start('replica', { ...redis.options, lockWatchdogTimeout: '10m' }, skew);
        return worker;
      }),
    );
    await until(() => replicas.every((replica) => replica.emitted('tick').length >= 4));
    const [slow, , fast] = replicas.map((replica) => replica.emitted<number>('tick').at(-1)!);
    expect(fast! - slow!).toBeGreaterThanOrEqual(2);
    const runners = () => replicas.filter((replica) => replica.emitted('ran').length > 0);
    expect(runners()).toHaveLength(1);

    const [leader] = runners();
    await until(() => leader!.emitted('ran').length === leader!.emitted('tick').length);
    expect(leader!.emitted('ran').length).toBeGreaterThanOrEqual(4);

    leader!.signal('shut down');
    await until(() => runners().length === 2, { timeout: 5000 });
  });
});
