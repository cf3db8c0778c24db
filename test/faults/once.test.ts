import { beforeEach, describe, expect, jest, test } from '@jest/globals';
import { LockLostError, type RedissonClient, RedisUnavailableError, unitOfWork } from 'nestjs-redisson';
import type { FaultProxy } from '../support/proxy.js';
import { deferred, until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

const env = useRedis('standalone');
let proxy: FaultProxy;
let client: RedissonClient;
let other: RedissonClient;

beforeEach(async () => {
  proxy = await env.proxy();
  client = env.client({ url: proxy.url, commandTimeout: '1500ms' });
  other = env.client();
  await client.connect();
});

const evictLocks = async () => env.admin.del(...(await env.keys('nestjs-redisson:lock:*')));

describe('work that runs once', () => {
  const onceOf = (owner: RedissonClient) => owner.getOnce('hooks', { ttl: '1h' });

  test.each(['once.read', 'lock.acquire', 'once.check', 'once.record', 'lock.release'])(
    'does so when the reply to %s is lost',
    async (script) => {
      const work = jest.fn(() => 'done');
      const [, result] = await Promise.all([proxy.loseReply(script), onceOf(client).run('key', work)]);
      expect([result, await onceOf(other).run('key', work)]).toEqual(['done', 'done']);
      expect(work).toHaveBeenCalledTimes(1);
    },
  );

  test('does not run while Redis is down', async () => {
    const work = jest.fn();
    proxy.refuse();
    await expect(onceOf(client).run('key', work)).rejects.toBeInstanceOf(RedisUnavailableError);
    expect(work).not.toHaveBeenCalled();
  });

  test.each([
    ['alone', (fn: () => Promise<string>) => fn()],
    ['in a unit of work', (fn: () => Promise<string>) => unitOfWork(fn)],
  ])('%s, keeps duplicates out until it can be recorded', async (_, around) => {
    expect(await around(() => onceOf(client).run('key', () => (proxy.refuse(), 'done')))).toBe('done');
    const duplicate = onceOf(other).run('key', () => 'twice');
    proxy.heal();
    expect(await duplicate).toBe('done');
  });

  test('is recorded although Redis ran out of memory meanwhile', async () => {
    try {
      await onceOf(client).run('key', () => env.admin.config('SET', 'maxmemory', 1));
      expect(await onceOf(other).run('key', () => 'twice')).toBe('OK');
    } finally {
      await env.admin.config('SET', 'maxmemory', 0);
    }
  });

  test('is recorded although its lock was lost, and its caller is told', async () => {
    await expect(onceOf(client).run('key', evictLocks)).rejects.toBeInstanceOf(LockLostError);
    expect(await onceOf(other).run('key', () => 'twice')).toBe(1);
  });

  test('with crashTimeout, is told to stop before a duplicate takes over', async () => {
    const options = { crashTimeout: '4s', lockWatchdogTimeout: '5m' } as const;
    const entered = deferred<AbortSignal>();
    void onceOf(env.client({ ...options, url: proxy.url, shutdownTimeout: 0 })).run(
      'key',
      ({ signal }) => new Promise(() => entered.resolve(signal)),
    );
    const signal = await entered.promise;
    proxy.refuse();
    expect(await onceOf(env.client(options)).run('key', () => signal.aborted)).toBe(true);
  });

  test('keeps its results off the connections that locks use', async () => {
    const result = 'x'.repeat(100_000);
    const write = proxy.holdRequests('once.record');
    const [entered, end] = [deferred(), deferred<string>()];
    const patient = env.client({ url: proxy.url });
    const first = onceOf(patient).run('key', () => (entered.resolve(), end.promise));
    await entered.promise;
    end.resolve(result);
    await write.caught;
    expect(await patient.getLock('other').withLock(() => 'entered')).toBe('entered');
    await write.deliver();
    expect([await first, await onceOf(other).run('key', () => 'twice')]).toEqual([result, result]);
  });

  test('stays recorded when an earlier forget() is repeated', async () => {
    await onceOf(other).run('key', () => 'first');
    const patient = env.client({ url: proxy.url });
    await patient.connect();
    const cut = proxy.loseReply('once.forget');
    const reconnection = proxy.holdRequests('ping');
    const forgotten = onceOf(patient).forget('key');
    await cut;
    await onceOf(other).run('key', () => 'second');
    await reconnection.deliver();
    expect([await forgotten, await onceOf(other).run('key', () => 'third')]).toEqual([true, 'second']);
  });
});

describe.each([false, true])('a tick, with rerun %s,', (rerun) => {
  const tick = (owner: RedissonClient, job: () => Promise<unknown>) =>
    owner.getTicks('job', { overlap: false, rerun, waitTime: undefined }).run([1], 1000, job);

  test.each(['ticks.announce', 'lock.acquire', 'ticks.claim', 'ticks.finish'])(
    'runs once when the reply to %s is lost',
    async (script) => {
      const job = jest.fn(async () => {});
      await Promise.all([proxy.loseReply(script), tick(client, job)]);
      await tick(other, job);
      expect(job).toHaveBeenCalledTimes(1);
    },
  );

  test.each(['ticks.announce', 'ticks.claim'])(
    'runs once after an outage that begins with %s',
    async (script) => {
      const job = jest.fn(async () => {});
      const cut = proxy.loseReply(script).then(() => proxy.refuse());
      const call = tick(client, job);
      await cut;
      await expect(client.ping()).rejects.toBeInstanceOf(RedisUnavailableError);
      expect(job).not.toHaveBeenCalled();
      proxy.heal();
      await call;
      await tick(other, job);
      expect(job).toHaveBeenCalledTimes(1);
    },
  );
});

test('a tick that never ends is given up after three starts', async () => {
  const tick = (job: () => Promise<unknown>) =>
    env.client().getTicks('job', { overlap: false, rerun: true, waitTime: undefined }).run([1], 1000, job);
  for (let start = 0; start < 3; start++) {
    const entered = deferred();
    void tick(() => new Promise(() => entered.resolve()));
    await entered.promise;
    await evictLocks();
  }
  expect(await tick(async () => 'ran')).toBeUndefined();
  await until(() => env.logs.some((line) => line.includes('given up')));
});
