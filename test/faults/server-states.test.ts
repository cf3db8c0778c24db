import { afterEach, describe, expect, test } from '@jest/globals';
import { Redis } from 'ioredis';
import type { RedissonClient } from 'nestjs-redisson';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { callEverything, calls, everyCall, holdKinds, isFree, SHORT_WAIT, untilLost } from './primitives.js';
import { waiting } from './watch.js';

const LEASE = 2400;
const user = { username: 'app', password: 'app-secret' };

const env = useRedis('standalone', { user });

const holdEverything = (client: RedissonClient) =>
  Promise.all(holdKinds.map(({ kind, open }) => open(client, `held ${kind}`).lock()));

describe('after a restart', () => {
  test('holders learn of their loss at the next renewal, waiters get in, and later calls work', async () => {
    const client = env.client({ lockWatchdogTimeout: 9000 });
    const holds = await holdEverything(client);
    const waiter = await waiting('held lock', () => env.client().getLock('held lock').lock());
    await env.topology.restart();

    const next = await waiter.outcome;
    for (const hold of holds) {
      await untilLost(hold);
      await expect(hold.release()).rejects.toThrow(/no longer in Redis/);
    }
    await expect(next.release()).resolves.toBeUndefined();
    expect(await callEverything(client, 'after')).toEqual(everyCall('ok'));
  });

  test('a release that comes before any renewal reports the loss', async () => {
    const client = env.client();
    const holds = await holdEverything(client);
    await env.topology.restart();
    await client.ping();
    for (const hold of holds) await expect(hold.release()).rejects.toMatchObject({ code: 'LOCK_LOST' });
  });

  test('fencing tokens still grow', async () => {
    const lock = env.client().getFencedLock(env.name());
    const before = await lock.withLock((hold) => hold.fencingToken);
    await env.topology.restart();
    expect(await lock.withLock((hold) => hold.fencingToken)).toBeGreaterThan(before);
  });
});

test('SCRIPT FLUSH disturbs neither calls nor renewals', async () => {
  const client = env.client({ lockWatchdogTimeout: LEASE });
  const holds = await holdEverything(client);
  const end = performance.now() + LEASE * 1.2;
  while (performance.now() < end) {
    expect(await callEverything(client, env.name())).toEqual(everyCall('ok'));
    await env.admin.script('FLUSH');
  }
  await Promise.all(holds.map((hold) => hold.release()));
});

const configure = (name: string, value: string | number) => env.admin.config('SET', name, value);
const changeUser = (...rules: string[]) => env.admin.call('ACL', 'SETUSER', user.username, ...rules);

let endScript: (() => Promise<unknown>) | undefined;

const states = [
  {
    state: 'a read-only replica',
    cause: /READONLY/,
    // A replica of itself never completes a sync, so it keeps its data.
    enter: async () => env.admin.replicaof('127.0.0.1', env.topology.port),
    leave: () => env.admin.replicaof('NO', 'ONE'),
  },
  {
    state: 'out of memory',
    cause: /OOM/,
    // Redis lets a script finish if its first write frees memory, as a permit's sweep does, and every release.
    maySucceed: /^permit,|^semaphore release/,
    enter: () => configure('maxmemory', 1),
    leave: () => configure('maxmemory', 0),
  },
  {
    state: 'denying the user scripts',
    cause: /NOPERM.*eval/i,
    enter: () => changeUser('-@scripting'),
    leave: () => changeUser('+@all'),
  },
  {
    state: 'denying the user writes',
    cause: /NOPERM|can't run this command|no permissions/,
    enter: () => changeUser('-@write'),
    leave: () => changeUser('+@all'),
  },
  {
    state: 'denying the user these keys',
    cause: /NOPERM.*key/,
    enter: () => changeUser('resetkeys', '~other:*'),
    leave: () => changeUser('allkeys'),
  },
  {
    state: 'busy with a script',
    cause: /BUSY/,
    async enter() {
      await configure('lua-time-limit', 50);
      const hog = new Redis(env.topology.url);
      const ended = hog.eval('while true do end', 0).catch(() => hog.disconnect());
      endScript = () => env.admin.script('KILL').then(() => ended);
      await until(() => env.admin.ping().then(() => false, Boolean));
    },
    async leave() {
      await endScript?.();
      endScript = undefined;
      await configure('lua-time-limit', 5000);
    },
  },
];

/** These only read, or only delete, which some states allow. */
const MAY_SUCCEED = ['latch wait', 'cache evict'];

describe.each(states)('while the server is $state', ({ cause, maySucceed, enter, leave }) => {
  afterEach(leave);

  test('errors name the cause, holders are not misled, and later calls work', async () => {
    const client = env.client({ lockWatchdogTimeout: LEASE, commandTimeout: 1000 });
    const holds = await holdEverything(client);
    await enter();
    const expiresAt = performance.now() + LEASE;

    const writes = Object.entries(calls).filter(
      ([title]) => !MAY_SUCCEED.includes(title) && !maySucceed?.test(title),
    );
    const errors = await Promise.all(
      writes.map(([title, call]) => call(client, title, SHORT_WAIT).catch((error) => error)),
    );
    expect(
      Object.fromEntries(
        writes.map(([title], index) => [title, `${errors[index]?.name}: ${errors[index]?.detail}`]),
      ),
    ).toEqual(
      Object.fromEntries(
        writes.map(([title]) => [title, expect.stringMatching(`^RedisUnavailableError.*(${cause.source})`)]),
      ),
    );
    await until(() => performance.now() > expiresAt);
    await leave();

    // Some states still allow renewals. Either way, a holder that was not told must still keep rivals out.
    const other = env.client();
    for (const [index, { kind, rival }] of holdKinds.entries()) {
      const entered = await isFree(rival(other, `held ${kind}`));
      expect({ kind, misled: entered && !holds[index]!.signal.aborted }).toEqual({ kind, misled: false });
    }
    expect(await callEverything(client, 'after')).toEqual(everyCall('ok'));
  });
});

test('a server that is out of memory still renews and releases', async () => {
  const client = env.client({ lockWatchdogTimeout: LEASE });
  const holds = await holdEverything(client);
  const expiresAt = performance.now() + LEASE;
  await configure('maxmemory', 1);
  await until(() => performance.now() > expiresAt);
  const releases = await Promise.all(holds.map((hold) => hold.release().catch((error) => error.message)));
  await configure('maxmemory', 0);
  expect(releases).toEqual(holds.map(() => undefined));
});

test('a user who may not use channels is warned, and its waiters still proceed', async () => {
  await changeUser('resetchannels');
  try {
    const hold = await env.client().getLock('quiet').lock();
    const waiter = await waiting('quiet', () => env.client().getLock('quiet').lock({ waitTime: '10s' }));
    await until(() => env.logs.some((line) => line.includes('NOPERM')));
    await hold.release();
    expect((await waiter.outcome).held).toBe(true);
  } finally {
    await changeUser('allchannels');
  }
});
