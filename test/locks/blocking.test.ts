import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import type { HoldOptions, Lock, RedissonClient } from 'nestjs-redisson';
import { atRest, listenedTo } from '../support/at-rest.js';
import { until } from '../support/until.js';
import { blocked, range } from './helpers.js';
import { useRedis } from './use-redis.js';

const plain = (client: RedissonClient, name = 'a') => client.getLock(name);
const fair = (client: RedissonClient, name = 'a') => client.getFairLock(name);

describe.each([
  ['standalone', 0],
  ['standalone', 1],
  ['sentinel', 1],
  ['cluster', 1],
] as const)('on %s with %d replicas', (topology, replicas) => {
  const redis = useRedis(topology, { replicas });

  test.each([
    ['a lock', plain],
    ['a fair lock', fair],
  ])('Redis passes %s from one client to the next', async (_, lockOf) => {
    const { admin } = await redis.topology.masterOf('a');
    const monitor = await admin.monitor();
    // A pop that a push ends is followed at once by the grant to the same connection's script.
    const commands: string[] = [];
    monitor.on('monitor', (_time, [command]: string[]) => commands.push(command!.toLowerCase()));
    const passes = () =>
      commands.join(' ').match(/lpush pexpire (s?publish |lindex )+evalsha ((?!eval).)*hset/g) ?? [];
    let [inside, isOver] = [0, false];
    const loops = range(3).map(async () => {
      const lock = lockOf(redis.client());
      while (!isOver) {
        await lock.withLock(async () => {
          expect(++inside).toBe(1);
          await sleep(5);
          inside--;
        });
      }
    });
    try {
      await until(() => commands.filter((name) => name === 'blpop').length >= 5 && passes().length >= 5);
    } finally {
      isOver = true;
      monitor.disconnect();
      await Promise.all(loops);
    }
    await until(async () => (await redis.keys()).length === 0);
    expect(redis.logs).toEqual([]);
  });
});

describe('an attempt that is blocked in Redis', () => {
  const redis = useRedis('standalone');

  /** A waiter whose pop never times out, so that only what the test does can end it. */
  async function block(options: HoldOptions = {}, names = ['a']) {
    const proxy = await redis.proxy();
    const [client, rival] = [redis.client({ url: proxy.url }), redis.client()];
    const blockedClients = async () =>
      Number(/blocked_clients:(\d+)/.exec(await redis.admin.info('clients'))![1]);
    proxy.rewrite('blpop', ([key]) => [key!, '0']);
    // Connections for blocking are opened as they are found missing, for the next time. And a subscription
    // that comes up interrupts the attempt, which blocks again only if its holder is still new.
    const { holds, results } = await until(async () => {
      const holds = await Promise.all(names.map((name) => plain(rival, name).lock()));
      const wait = (name: string) => plain(client, name).tryLock({ waitTime: '1m', ...options });
      const waiters = await Promise.all(names.map((name) => blocked(name, () => wait(name))));
      const results = waiters.map(({ result }) => result);
      for (const name of names) await listenedTo(redis.topology, `{${name}}`);
      await atRest(redis.topology, () => client.redis.ping());
      if ((await blockedClients()) === names.length) return { holds, results };
      await Promise.all(holds.map((hold) => hold.release()));
      await Promise.all(results.map(async (result) => (await result)!.release()));
      return undefined;
    });
    return { proxy, client, rival, holds, hold: holds[0]!, results, result: results[0]!, blockedClients };
  }

  test('is granted by the release, with its whole lease and no further request', async () => {
    const { proxy, hold, result } = await block();
    const held = proxy.holdRequests();
    await hold.release();
    expect((await result)!.held).toBe(true);
    expect(await redis.admin.pttl('a')).toBeGreaterThan(25_000);
    await held.deliver();
  });

  test('does not keep its client from blocking for other names', async () => {
    const { holds, results } = await block({}, ['a', 'b', 'c']);
    for (const index of [2, 0, 1]) {
      await holds[index]!.release();
      expect(await results[index]).not.toBeNull();
    }
  });

  test('runs after a forced unlock', async () => {
    const { rival, result } = await block();
    await plain(rival).forceUnlock();
    expect(await result).not.toBeNull();
  });

  test('runs after a release that only publishes, as those of Java and 0.2.0 do', async () => {
    const { result } = await block();
    await redis.admin.multi().del('a').publish('redisson_lock__channel:{a}', '0').exec();
    expect(await result).not.toBeNull();
  });

  test.each([
    ['tryLock', (lock: Lock) => lock.tryLock(), null],
    ['isLocked', (lock: Lock) => lock.isLocked(), true],
    ['a shorter wait', (lock: Lock) => lock.tryLock({ waitTime: 20 }), null],
  ])("does not hold up the same client's %s", async (_, call, answer) => {
    const { client } = await block();
    expect(await call(plain(client))).toBe(answer);
  });

  test('ends with its caller, and leaves nothing', async () => {
    const abort = new AbortController();
    const { hold, result, blockedClients } = await block({ signal: abort.signal });
    abort.abort(new Error('gone'));
    await expect(result).rejects.toThrow('gone');
    await until(async () => (await blockedClients()) === 0);
    await hold.release();
    await until(async () => (await redis.keys()).length === 0);
  });

  test('is sent again if its connection is cut', async () => {
    const { proxy, hold, result } = await block();
    proxy.heal();
    proxy.cut();
    await hold.release();
    await (await result)!.release();
    expect(await redis.admin.exists('a')).toBe(0);
  });

  test.each([
    ['a lease that is about to expire', { leaseTime: 150 }, {}],
    ['a lease of its own that is not renewed', {}, { leaseTime: '10s' }],
  ])('is not used with %s', async (_, theirs, ours) => {
    const { proxy, client, rival, hold, result } = await block();
    await hold.release();
    await (await result)!.release();
    const before = proxy.count('blpop');
    const next = await plain(rival).lock(theirs);
    const waiting = plain(client).withLock(() => {}, ours);
    await sleep(30);
    await next.release().catch(() => {});
    await waiting;
    expect(proxy.count('blpop')).toBe(before);
  });

  async function contend(
    clients: RedissonClient[],
    section: () => Promise<unknown>,
    options: (round: number) => HoldOptions = () => ({}),
  ) {
    let [inside, sections] = [0, 0];
    const loop = async (client: RedissonClient, index: number) => {
      for (const round of range(60)) {
        const body = async () => {
          expect(++inside).toBe(1);
          await section();
          sections++;
          inside--;
        };
        await plain(client)
          .withLock(body, options(round + index))
          .catch((error: Error) => (error.name === 'TimeoutError' ? undefined : Promise.reject(error)));
      }
    };
    await Promise.all(clients.map(loop));
    return sections;
  }

  test.each(['blpop', 'lpush'])('gives way to messages for a user without %s', async (command) => {
    await redis.admin.acl('SETUSER', command, 'on', '>secret', '~*', '&*', '+@all', `-${command}`);
    const proxy = await redis.proxy();
    const url = proxy.url.replace('//', `//${command}:secret@`);
    expect(await contend([redis.client({ url }), redis.client({ url })], () => sleep(2))).toBe(120);
    expect(proxy.count('blpop')).toBeLessThan(10);
    expect(redis.logs).toEqual([]);
  });

  test('never overlaps another hold, through aborts and lost replies', async () => {
    const proxy = await redis.proxy();
    let count = 0;
    const section = async () => {
      await redis.admin.ping();
      if (++count % 40 === 0) void proxy.loseReply(count % 80 === 0 ? 'lock.acquire' : 'lock.release');
    };
    const clients = range(4).map(() => redis.client({ url: proxy.url }));
    const sections = await contend(clients, section, (n) =>
      n % 7 ? {} : { signal: AbortSignal.timeout(n % 3) },
    );
    proxy.heal();
    expect(sections).toBeGreaterThan(200);
    expect(proxy.count('blpop')).toBeGreaterThan(0);
    await until(async () => (await redis.admin.exists('a')) === 0);
  });
});
