import { inspect } from 'node:util';
import { describe, expect, test } from '@jest/globals';
import {
  type HoldOptions,
  InvalidArgumentError,
  LockLostError,
  RedissonClient,
  type RedissonOptions,
  RedisUnavailableError,
} from 'nestjs-redisson';
import { kinds } from '../contract/kinds.js';
import { HOST } from '../support/nodes.js';
import { until } from '../support/until.js';
import { useRedis } from './use-redis.js';
import { blocked, failureOf } from './helpers.js';

const SECRET = 'hunter2';
const PASSWORD = `${SECRET}/p@ss`;

/** Everything that a logger or an error reporter could print of a value, causes included. */
const printed = (value: unknown) => inspect(value, { depth: null, showHidden: true, maxStringLength: null });

describe('the options of a client', () => {
  const redis = useRedis('standalone', { password: PASSWORD });
  const address = () => `${HOST}:${redis.topology.port}`;
  const urlWith = (password: string, at = address()) => `redis://:${encodeURIComponent(password)}@${at}`;

  async function refusalOf(options: unknown): Promise<string> {
    const error = await failureOf(() => new RedissonClient(options as RedissonOptions));
    expect(error).toBeInstanceOf(InvalidArgumentError);
    expect(printed(error)).not.toContain(SECRET);
    return error.message;
  }

  const clusterWith = (options: object) => ({
    url: undefined,
    cluster: { nodes: [{ host: HOST, port: 1 }], options },
  });

  test.each<[string, object]>([
    ['lockWatchdogTimout', { lockWatchdogTimout: 1000 }],
    ['password', { password: PASSWORD }],
    ['timout', { replicaSync: { timout: 1 } }],
    ['lockWatchdogTimeout', { lockWatchdogTimeout: 'soon' }],
    ['lockWatchdogTimeout', { lockWatchdogTimeout: 0 }],
    ['lockWatchdogTimeout', { lockWatchdogTimeout: '' }],
    ['waitTime', { waitTime: -1 }],
    ['commandTimeout', { commandTimeout: NaN }],
    ['shutdownTimeout', { shutdownTimeout: '-5s' }],
    ['maxWaiters', { maxWaiters: 1.5 }],
    ['onDeadlock', { onDeadlock: 'ignore' }],
    ['mapHttpErrors', { mapHttpErrors: 'maybe' }],
    ['keyPrefix', { keyPrefix: 7 }],
    ['logger', { logger: {} }],
    ['redis.port', { redis: { port: 'abc', password: PASSWORD } }],
    ['redis.db', { redis: { db: -1 } }],
    ['redis.DB is not an ioredis option. Use db.', { redis: { DB: 3 } }],
    ['redis.pasword is not an ioredis option', { redis: { pasword: PASSWORD } }],
    ['redis.ssl is not an ioredis option. Use tls.', { redis: { ssl: true } }],
    ['Use redisOptions.password', clusterWith({ password: PASSWORD })],
    ['cluster.options.redisOptions.TLS', clusterWith({ redisOptions: { TLS: {} } })],
    ['allowEviction', { allowEviction: 'sometimes' }],
    ['in one way', { cluster: { nodes: [] } }],
  ])('a refusal names %s, given %j', async (cause, options) => {
    expect(await refusalOf({ url: urlWith(PASSWORD), ...options })).toContain(cause);
  });

  test.each([
    '',
    'ADDRESS',
    `http://:${SECRET}@ADDRESS`,
    `redis://:${SECRET}@`,
    `redis://:${SECRET}@ADDRESS99999`,
    `redis://:${SECRET}@ADDRESS/orders`,
    `redis://ADDRESS?pasword=${SECRET}`,
    `redis://:${SECRET}#1@ADDRESS`,
    `redis://:${SECRET}/1@ADDRESS`,
    `redis://:${SECRET}%@ADDRESS`,
  ])('the URL "%s" is refused', async (url) => {
    expect(await refusalOf({ url: url.replace('ADDRESS', address()) })).toMatch(/^url /);
  });

  test('a URL in the wrong place is refused without being repeated', async () => {
    const url = urlWith(PASSWORD);
    for (const options of [url, { redis: url }, { cluster: url }, { client: url }, { url: new URL(url) }]) {
      expect(await refusalOf(options)).toMatch(/must be|does not start/);
    }
  });

  test.each<[string, () => RedissonOptions, RegExp]>([
    ['a wrong password in the URL', () => ({ url: urlWith(`${SECRET}-wrong`) }), /password/i],
    [
      'a wrong password option',
      () => ({ url: redis.topology.url, redis: { password: SECRET } }),
      /password/i,
    ],
    ['no password', () => ({ url: redis.topology.url }), /password|authentication/i],
    ['a database that does not exist', () => ({ url: `${urlWith(PASSWORD)}/99` }), /DB index/],
  ])('%s fails connect() and each call, with the cause', async (_, options, cause) => {
    const client = redis.client(options());
    for (const call of [() => client.connect(), () => client.getLock('a').lock()]) {
      const error = await failureOf(call);
      expect(error).toBeInstanceOf(RedisUnavailableError);
      expect(error.message).toMatch(cause);
      expect(printed([error, redis.logs])).not.toContain(SECRET);
    }
    expect(await redis.keys()).toEqual([]);
  });

  test('a server that does not answer is named, without the password', async () => {
    const proxy = await redis.proxy();
    proxy.silence();
    const client = redis.client({ url: urlWith(PASSWORD, `${HOST}:${proxy.port}`), commandTimeout: 300 });
    const error = await failureOf(() => client.connect());
    expect(error).toBeInstanceOf(RedisUnavailableError);
    expect(error.detail).toContain(`${HOST}:${proxy.port}`);
    expect(printed([error, redis.logs])).not.toContain(SECRET);
  });

  test('a stopped server is an error, not "busy"; after its restart old holds are lost and new ones renewed', async () => {
    const options = { url: urlWith(PASSWORD), commandTimeout: 1000 };
    const client = redis.client({ ...options, lockWatchdogTimeout: 3000 });
    const patient = redis.client(options);
    const holds = await Promise.all(kinds.map(({ open }) => open(patient, redis.name()).lock()));
    await client.connect();
    await redis.topology.kill();
    const errors = await Promise.all([
      failureOf(() => redis.client(options).connect()),
      ...kinds.map(({ open }) => failureOf(() => open(client, redis.name()).tryLock())),
    ]).finally(() => redis.topology.restart());
    expect(errors).toEqual(errors.map(() => expect.any(RedisUnavailableError)));
    expect(errors[0].message).toContain('ECONNREFUSED');
    expect(errors[0].detail).toContain(address());
    expect(printed([errors, redis.logs])).not.toContain(SECRET);

    await until(() => Promise.all([client.ping(), patient.ping()]));
    for (const hold of holds) await expect(hold.release()).rejects.toBeInstanceOf(LockLostError);
    const rivals = kinds.map(({ open, rival }) => {
      const name = redis.name();
      return open(client, name).withLock(() => rival(patient, name).tryLock({ waitTime: 3600 }));
    });
    expect(await Promise.all(rivals)).toEqual(kinds.map(() => null));
  });

  test('values from environment variables work as typed', async () => {
    const client = redis.client({
      url: undefined,
      redis: { host: HOST, port: String(redis.topology.port), db: '0', password: PASSWORD },
    });
    await client.getLock('default').lock();
    for (const lockWatchdogTimeout of ['120000', '120s', '2m', ' 2m ']) {
      const lock = redis
        .client({
          url: urlWith(PASSWORD),
          lockWatchdogTimeout,
          waitTime: '20',
          commandTimeout: '5s',
          shutdownTimeout: '0',
          maxWaiters: '10',
          mapHttpErrors: 'false',
          replicaSync: { replicas: '0', timeout: '1s' },
        })
        .getLock(redis.name());
      await lock.lock();
      expect(Math.round((await lock.remainTimeToLive()) / 60_000)).toBe(2);
      await expect(lock.lock()).rejects.toThrow('within 20 ms');
    }
    expect(await redis.admin.exists('default')).toBe(1);
  });

  test('printing a client, a lock or a hold shows no password', async () => {
    const client = redis.client({ url: urlWith(PASSWORD) });
    const name = redis.name();
    const holds = await Promise.all(kinds.map(({ open }) => open(client, redis.name()).lock()));
    const objects = [
      client,
      client.getLock(name),
      client.getReadWriteLock(name),
      client.getPermitExpirableSemaphore(name, { permits: 1 }),
      ...holds,
    ];
    for (const object of objects) {
      expect(printed(object)).not.toContain(SECRET);
      expect(JSON.stringify(object)).not.toContain(SECRET);
    }
  });

  test('callers beyond maxWaiters are refused, and the others served', async () => {
    const lock = redis.client({ maxWaiters: 2 }).getLock('a');
    const hold = await lock.lock();
    const waiters = [
      await blocked('a', () => lock.withLock(() => 1)),
      await blocked('a', () => lock.withLock(() => 2)),
    ];
    await expect(lock.lock()).rejects.toMatchObject({ code: 'LIMIT_EXCEEDED' });
    await hold.release();
    expect(await Promise.all(waiters.map(({ result }) => result))).toEqual([1, 2]);
  });

  test('a blocking command on client.redis does not hold up the locks', async () => {
    const client = redis.client();
    const popped = client.redis.blpop('list', 0);
    await until(async () => (await redis.admin.info('clients')).includes('blocked_clients:1'));
    await client.getLock('a').withLock(() => redis.admin.rpush('list', 'item'));
    expect(await popped).toEqual(['list', 'item']);
  });
});

describe('bad arguments', () => {
  const redis = useRedis('standalone');

  /** The messages of calls that must each be refused before anything is sent. */
  async function refusals(calls: ((client: RedissonClient) => unknown)[]): Promise<string[]> {
    const proxy = await redis.proxy();
    const client = redis.client({ url: proxy.url });
    await client.connect();
    const sent = proxy.count();
    const errors = await Promise.all(calls.map((call) => failureOf(() => call(client))));
    expect(errors).toEqual(calls.map(() => expect.any(InvalidArgumentError)));
    await client.close();
    expect(proxy.requests.slice(sent)).toEqual([]);
    return errors.map(({ message }) => message);
  }

  test.each<[string, unknown]>([
    ['empty', ''],
    ['1,025 bytes long', 'x'.repeat(1025)],
    ['1,026 bytes in 342 characters', '€'.repeat(342)],
    ['half a surrogate pair', '\ud83d'],
    ['undefined', undefined],
    ['a number', 7],
  ])('a name that is %s is refused before Redis is called', async (_, name) => {
    const calls = kinds.map(
      ({ open }) =>
        (client: RedissonClient) =>
          open(client, name as string).lock(),
    );
    for (const message of await refusals(calls)) expect(message).toMatch(/name must be/);
  });

  test('a name of 1,024 bytes is taken', async () => {
    const name = 'é'.repeat(512);
    expect(
      await redis
        .client()
        .getLock(name)
        .withLock(() => redis.keys()),
    ).toEqual([name]);
  });

  test('a multi-lock needs a name', async () => {
    expect(await refusals([(client) => client.getMultiLock()])).toEqual([expect.stringContaining('names')]);
  });

  test.each<[string, unknown[]]>([
    ['waitTime', [-1, '-1s', NaN, 'soon', '', '1 fortnight', null, {}]],
    ['leaseTime', [-1, '-1s', NaN, 'soon', '', 0, Infinity, null, true]],
    ['signal', [{}, 'abort', null, new AbortController()]],
    ['leasetime', [1000]],
  ])('a bad %s is refused before Redis is called', async (option, values) => {
    const calls = kinds.flatMap(({ open }) =>
      values.flatMap((value) => {
        const options = { [option]: value } as HoldOptions;
        return [
          (client: RedissonClient) => open(client, 'a').lock(options),
          (client: RedissonClient) => open(client, 'a').tryLock(options),
          (client: RedissonClient) => open(client, 'a').withLock(() => {}, options),
        ];
      }),
    );
    for (const message of await refusals(calls)) expect(message).toContain(option);
  });

  test.each([-1, 0, 1.5, NaN, Infinity])('%d permits are refused before Redis is called', async (permits) => {
    const messages = await refusals([
      (client) => client.getPermitExpirableSemaphore('a', { permits }),
      (client) => client.getPermitExpirableSemaphore('a', { permits: 2 }).acquire({ permits }),
    ]);
    for (const message of messages) expect(message).toContain('permits');
  });

  test("a bad tokenTtl, a missing body and Java's positional times are refused", async () => {
    const messages = await refusals([
      (client) => client.getFencedLock('a', { tokenTtl: -1 }),
      (client) => client.getLock('a').withLock(undefined as never),
      (client) => client.getLock('a').tryLock(1000 as never),
    ]);
    expect(messages).toEqual(['tokenTtl', 'function', 'object'].map((word) => expect.stringContaining(word)));
  });
});
