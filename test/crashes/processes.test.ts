import { describe, expect, test } from '@jest/globals';
import { listenedTo } from '../support/at-rest.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { take } from './jobs.js';
import { all, contest, entered, JOBS, ON, PAST_A_VERDICT, presenceOf, TIMEOUT } from './support.js';

describe.each(['standalone', 'sentinel', 'cluster'] as const)('crashTimeout on %s', (topology) => {
  const env = useRedis(topology);

  test('everything that a killed process held passes on', async () => {
    const name = env.name();
    const holder = await env.spawn(JOBS, { ...ON, keyPrefix: 'shop:' });
    const rival = env.client({ ...ON, keyPrefix: 'shop:' });
    await holder.run('holdAll', name);
    const waiting = contest(rival, name, 30_000);
    await holder.kill();
    const holds = await waiting;
    expect(entered(holds)).toEqual(all(true));
    await Promise.all(holds.map((hold) => hold!.release()));
    expect(env.logs.filter((line) => /crashTimeout|dead/.test(line))).toEqual([]);
  });

  test('a holder whose event loop is blocked keeps everything, and knows it', async () => {
    const name = env.name();
    // The first block outlasts commandTimeout too.
    const crashTimeout = 2 * TIMEOUT;
    const holder = await env.spawn(JOBS, { ...ON, crashTimeout, commandTimeout: 2.5 * crashTimeout });
    await holder.run('holdAll', name);
    const blocks = holder.run('block', ...[3, 0.6, 0.6, 0.6].map((share) => share * crashTimeout));
    expect(entered(await contest(env.client(ON), name, 6.3 * crashTimeout))).toEqual(all(false));
    expect(await blocks).toEqual(['held']);
    expect(await holder.run('states')).toEqual(all('held'));
    await holder.run('releaseAll');
  });
});

describe('crashTimeout', () => {
  const env = useRedis('standalone');
  const redisTime = async () => {
    const [seconds, micros] = await env.admin.time();
    return Number(seconds) * 1000 + Number(micros) / 1000;
  };

  test('a dead holder is protected for one and a half time-outs, and then the first try succeeds', async () => {
    const name = env.name();
    const holder = await env.spawn(JOBS, ON);
    await holder.run('holdAll', name);
    const presence = await presenceOf(env.topology, holder.pid);
    await holder.kill();
    await until(async () => (await env.admin.pubsub('NUMSUB', presence))[1] === 0);
    const due = Number(await env.admin.hget(presence, 'due'));
    expect(due - (await redisTime())).toBeLessThanOrEqual(1.5 * TIMEOUT);
    expect(await env.admin.pttl(presence)).toBeGreaterThan(await env.admin.pttl(`${name}:timed`));

    const rival = env.client({ ...ON, crashTimeout: '20s' });
    const early = await rival.getLock(`${name}:lock`).tryLock();
    expect(early === null || (await redisTime()) >= due).toBe(true);
    await early?.release();
    await until(async () => (await redisTime()) > due);
    expect(entered(await contest(env.client({ ...ON, crashTimeout: '20s' }), name, 0))).toEqual(all(true));
  });

  test('only the dead among readers and permit holders are evicted, however many', async () => {
    const [name, pool] = [env.name(), env.name()];
    const dead = await env.spawn(JOBS, ON);
    const [live, rival] = [env.client({ ...ON, crashTimeout: '20s' }), env.client(ON)];
    await dead.run('hold', 'read', name, 2500);
    await dead.run('hold', 'permits', pool);
    const reader = (await take(live, 'read', name))!;
    const permit = await live.getPermitExpirableSemaphore(pool, { permits: 3 }).acquire();
    await dead.kill();

    const writing = rival.getLock(name).lock();
    expect(await take(rival, 'permits', pool, { waitTime: 30_000 })).not.toBeNull();
    await until(async () => (await env.admin.hlen(name)) === 2);
    await expect(permit.release()).resolves.toBeUndefined();
    await expect(reader.release()).resolves.toBeUndefined();
    expect((await writing).held).toBe(true);
  });

  test("a dead process's places in a fair queue go with it", async () => {
    const name = env.name();
    const queue = `nestjs-redisson:queue:{${name}}`;
    const dead = await env.spawn(JOBS, ON);
    await dead.run('hold', 'fair', name);
    for (let caller = 0; caller < 3; caller++) dead.start('queue', name);
    await until(async () => (await env.admin.zcount(queue, 1, '+inf')) === 3);
    await dead.kill();
    // Their heartbeat is made to last, so that waiting for it to lapse fails the test.
    const [line] = await env.admin.zrangebyscore(queue, '-inf', '(0');
    await env.admin
      .multi()
      .zadd(queue, -(Date.now() + 600_000), line!)
      .pexpire(queue, 600_000)
      .exec();
    expect(await take(env.client(ON), 'fair', name, { waitTime: 30_000 })).not.toBeNull();
  });

  test('a holder without the option is never taken for dead, and a waiter without it evicts nobody', async () => {
    const [plain, optedIn] = [env.name(), env.name()];
    const off = { lockWatchdogTimeout: '10m' } as const;
    const workers = await Promise.all([env.spawn(JOBS, off), env.spawn(JOBS, ON)]);
    await workers[0].run('holdAll', plain);
    expect(await env.keys(`*presence*/${workers[0].pid}/*`)).toEqual([]);
    expect(await env.admin.pubsub('CHANNELS', '*presence*')).toHaveLength(1);
    await workers[1].run('holdAll', optedIn);
    await Promise.all(workers.map((worker) => worker.kill()));
    const java = env.name();
    await env.admin.hset(java, '0f8fad5b-d9cb-469f-a165-70867728950e:1', 1);

    const rival = env.client(ON);
    const outcomes = await Promise.all([
      contest(rival, plain, PAST_A_VERDICT),
      contest(env.client(off), optedIn, PAST_A_VERDICT),
      rival.getLock(java).tryLock({ waitTime: PAST_A_VERDICT }),
    ]);
    expect(outcomes).toEqual([all(null), all(null), null]);
  });

  test('the cost does not grow with the number of locks', async () => {
    const proxy = await env.proxy();
    const options = { ...ON, crashTimeout: '1m', url: proxy.url } as const;
    const [holder, rival] = [env.client(options), env.client(options)];
    const names = Array.from({ length: 500 }, () => env.name());
    await Promise.all(names.map((name) => holder.getLock(name).lock()));
    for (const name of names) expect(await rival.getLock(name).tryLock()).toBeNull();
    expect(await env.keys('*presence*')).toHaveLength(2);
    const requests = proxy.requests.filter(({ bytes }) => bytes.includes(':presence:'));
    expect(requests.length).toBeLessThan(20);
  });

  test('100 waiters behind one client share their verdicts', async () => {
    const proxy = await env.proxy();
    const holder = await env.spawn(JOBS, ON);
    const names = Array.from({ length: 100 }, () => env.name());
    await Promise.all(names.map((name) => holder.run('hold', 'lock', name)));
    const presence = await presenceOf(env.topology, holder.pid);
    const rival = env.client({ ...ON, url: proxy.url });
    const startedAt = performance.now();
    const waits = names.map((name) => rival.getLock(name).tryLock({ waitTime: 2 * TIMEOUT }));
    expect(await Promise.all(waits)).toEqual(names.map(() => null));
    const verdicts = proxy.requests.flatMap(({ args }) => args).filter((key) => key === presence);
    expect(verdicts.length).toBeGreaterThan(0);
    // A late heartbeat shortens the time for which a verdict holds.
    expect(verdicts.length).toBeLessThanOrEqual(1 + (2 * (performance.now() - startedAt)) / TIMEOUT);
  });

  test("a waiter's long crashTimeout does not delay a blocked holder's short one", async () => {
    const name = env.name();
    const holder = await env.spawn(JOBS, { ...ON, crashTimeout: 500 });
    const rival = env.client({ ...ON, crashTimeout: '10m' });
    await holder.run('holdAll', name);
    const presence = await presenceOf(env.topology, holder.pid);
    holder.pause();
    await until(async () => (await redisTime()) > Number(await env.admin.hget(presence, 'due')));
    expect(entered(await contest(rival, name, 0))).toEqual(all(false));
    await holder.kill();
    expect(entered(await contest(rival, name, 10_000))).toEqual(all(true));
  });

  test("a waiter's long crashTimeout does not hide a permit holder who came later", async () => {
    const name = env.name();
    const rival = env.client({ ...ON, crashTimeout: '10m' });
    const own = await take(rival, 'permits', name);
    expect(await take(rival, 'permits', name)).toBeNull();
    await own!.release();
    const holder = await env.spawn(JOBS, { ...ON, crashTimeout: 500 });
    await holder.run('hold', 'permits', name);
    await holder.kill();
    expect(await take(rival, 'permits', name, { waitTime: 10_000 })).not.toBeNull();
  });

  test('a process that dies during its first acquisition leaves nothing held', async () => {
    const [name, proxy] = [env.name(), await env.proxy()];
    const holder = await env.spawn(JOBS);
    // A subscription takes a new connection, and so is slower than a grant.
    const subscribing = proxy.holdRequests('subscribe');
    const grant = proxy.holdReplies('lock.acquire');
    holder.start('holdOnNewClient', { ...ON, url: proxy.url }, name);
    await subscribing.caught;
    await until(() => env.admin.exists(name));
    await grant.caught;
    await holder.kill();
    proxy.cut();
    expect(await take(env.client(ON), 'lock', name, { waitTime: 10_000 })).not.toBeNull();
  });

  test("a new client's calls on one name keep their order", async () => {
    const client = env.client(ON);
    const [lock, forced] = [client.getLock(env.name()), client.getLock(env.name())];
    const permits = client.getPermitExpirableSemaphore(env.name(), { permits: 3 });
    const calls = [lock.tryLock(), lock.isLocked(), permits.tryAcquire(), permits.availablePermits()];
    const forcing = Promise.all([forced.tryLock().catch(() => {}), forced.forceUnlock()]);
    expect(await Promise.all(calls)).toEqual([expect.anything(), true, expect.anything(), 2]);
    expect((await forcing)[1]).toBe(true);
  });

  test('a hold that was left to expire outlives a client that closes', async () => {
    const name = env.name();
    const holder = await env.spawn(JOBS, { ...ON, crashTimeout: 500 });
    await holder.run('hold', 'timed', name);
    expect(await holder.close()).toBe(0);
    expect(await take(env.client(ON), 'lock', name, { waitTime: 1500 })).toBeNull();
  });

  test('the record of a client outlasts a longer lease at once, not from the next heartbeat', async () => {
    const client = env.client({ ...ON, crashTimeout: '10m' });
    await client.getLock(env.name()).lock();
    const name = env.name();
    await client.getLock(name).lock({ leaseTime: '5h' });
    const presence = await presenceOf(env.topology, process.pid);
    // Behind the heartbeat on its connection.
    await client.getLock(name).isLocked();
    expect(await env.admin.pttl(presence)).toBeGreaterThan(await env.admin.pttl(name));
  });

  test('a closed client leaves nothing behind, and lets its process end', async () => {
    const holder = await env.spawn(JOBS, ON);
    await holder.run('hold', 'lock', env.name());
    await listenedTo(env.topology, 'presence');
    expect(await holder.close()).toBe(0);
    expect(await env.keys()).toEqual([]);
  });

  test.each([0, 1, '99ms', 'soon', Infinity, null])('%p is refused', (crashTimeout) => {
    expect(() => env.client({ crashTimeout: crashTimeout as number })).toThrow(/^crashTimeout must be/);
  });
});
