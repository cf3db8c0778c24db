// Imitations of what managed services do differently from a bare server.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { inspect } from 'node:util';
import { describe, expect, test } from '@jest/globals';
import { Cluster } from 'ioredis';
import { COMMAND_RULES } from '../../lib/cli/rights.js';
import { ENDLESS, keepNear, nearOptions } from '../cache/near-support.js';
import { info, type Node, quiet } from '../support/nodes.js';
import type { Topology } from '../support/topologies.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { callEverything, everyCall, failureOf, holdKinds } from './primitives.js';
import { putEverythingAtStake, SETTLED } from './stakes.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const unavailable = (cause: RegExp) => ({ code: 'REDIS_UNAVAILABLE', detail: expect.stringMatching(cause) });

async function serversOf(topology: Topology): Promise<Node[]> {
  const masters = await topology.masters();
  return [...masters, ...(await Promise.all(masters.map((master) => topology.replicasOf(master)))).flat()];
}

describe('one endpoint in front of shards', () => {
  const env = useRedis('cluster', { shards: 1, replicas: 0 });
  const url = async () => (await env.topology.masterOf('')).url;

  test.each([true, false])('takes every call in one tick (connected first: %s)', async (connects) => {
    const client = env.client({ url: await url() });
    if (connects) await client.connect();
    const names = ['a', 'b', 'c'];
    await Promise.all(names.map((name) => client.getSemaphore(name).release()));
    expect(await env.admin.get('a')).toBe('1');
    expect(await Promise.all(names.map((name) => client.getSemaphore(name).availablePermits()))).toEqual([
      1, 1, 1,
    ]);
    expect(await callEverything(client, 'name')).toEqual(everyCall('ok'));
  });

  test('renews holds that were taken one by one', async () => {
    const lease = 2000;
    const client = env.client({ url: await url(), lockWatchdogTimeout: lease });
    const holds = [];
    for (const { kind, open } of holdKinds) holds.push(await open(client, kind).lock());
    const expiresAt = performance.now() + 1.2 * lease;
    await until(() => performance.now() > expiresAt);
    expect(holds.filter(({ held }) => !held)).toEqual([]);
    await Promise.all(holds.map((hold) => hold.release()));
  });

  test('says why it cannot take a name whose braces form no hash tag', async () => {
    const lock = env.client({ url: await url() }).getLock('a{b');
    await expect(lock.tryLock()).rejects.toMatchObject(unavailable(/CROSSSLOT.*hash tag/));
  });
});

describe('a cluster with replicas and no WAIT', () => {
  const env = useRedis('cluster', { shards: 1, withoutWait: true });

  test.each([undefined, true])(
    'refuses to start, and grants nothing (replicaSync: %s)',
    async (replicaSync) => {
      const client = env.client({ replicaSync });
      await expect(client.connect()).rejects.toMatchObject(unavailable(/WAIT.*replicaSync to false/));
      await expect(client.getLock('name').lock()).rejects.toMatchObject(
        unavailable(/WAIT.*replicaSync to false/),
      );
      await until(async () => (await env.admin.exists('name')) === 0);
    },
  );

  test('works where replicaSync is off', async () => {
    const client = env.client({ replicaSync: false });
    await client.connect();
    expect(await callEverything(client, 'name')).toEqual(everyCall('ok'));
    expect(env.logs).toEqual([]);
  });
});

describe('a cluster that announces no addresses', () => {
  const env = useRedis('cluster', { shards: 1, replicas: 0 });

  test('is named as the cause', async () => {
    const { admin } = await env.topology.masterOf('');
    const setting = 'cluster-preferred-endpoint-type';
    // Redis 6.2 has no such setting, but the same gap in a node that has met no other.
    await admin
      .config('SET', setting, 'unknown-endpoint')
      .catch(() => admin.config('SET', 'cluster-announce-ip', ''));
    await until(async () => (await admin.cluster('SLOTS')).every(([, , [address]]) => !address));
    await expect(env.client().connect()).rejects.toMatchObject(unavailable(new RegExp(setting)));
  });
});

describe('a server with a replica, reached by url', () => {
  const env = useRedis('standalone', { replicas: 1 });

  test('fails connect() and ping() at the replica, and names the cause', async () => {
    const [replica] = await env.topology.replicasOf(await env.topology.masterOf(''));
    const client = env.client({ url: replica!.url, commandTimeout: 1500 });
    const failures = await Promise.all([failureOf(client.connect()), failureOf(client.ping())]);
    expect(failures).toMatchObject(failures.map(() => unavailable(/READONLY.*is a replica/)));
  });
});

describe.each([false, true])('a URL from the environment (TLS: %s)', (tls) => {
  const env = useRedis('standalone', { tls });

  test.each([(url) => `  ${url} `, (url) => `${url}/0\r`, (url) => url.toUpperCase()])(
    'is read as the clean value: %s',
    async (spoil) => {
      const url = spoil(env.topology.url);
      await env
        .client({ ...env.options, url })
        .getLock('name')
        .lock();
      expect(await env.admin.exists('name')).toBe(1);
    },
  );
});

describe.each(['standalone', 'sentinel', 'cluster'] as const)('on %s', (topology) => {
  const env = useRedis(topology, { password: 'default-secret' });
  const setUser = async (name: string, ...rules: string[]) => {
    for (const { admin } of await serversOf(env.topology)) await admin.call('ACL', 'SETUSER', name, ...rules);
  };
  const anonymous = () =>
    JSON.parse(JSON.stringify(env.options).replace('"password":"default-secret"', '"db":0'));

  async function rotate(password: string): Promise<void> {
    await setUser('app', 'on', 'resetpass', `>${password}`, '~*', '&*', '+@all');
    for (const { admin } of await serversOf(env.topology)) await admin.call('CLIENT', 'KILL', 'USER', 'app');
  }

  test('a password that is rotated is fetched again, and holds survive', async () => {
    let password = 'first-secret';
    await rotate(password);
    const client = env.client({ ...anonymous(), credentials: async () => ({ username: 'app', password }) });
    await client.connect();
    expect(await client.redis.set('plain', 'value')).toBe('OK');
    const hold = await client.getLock('held').lock();

    await rotate((password = 'second-secret'));
    expect(await callEverything(client, 'name')).toEqual(everyCall('ok'));
    await hold.release();
    expect(await until(() => client.redis.get('plain'))).toBe('value');
    expect(inspect(env.logs)).not.toContain('-secret');
  });

  test.each([
    {
      credentials: () => Promise.reject(new Error('no token')),
      cause: /credentials function failed: no token/,
    },
    { credentials: () => 'a-secret' as never, cause: /credentials function must return/ },
    { credentials: () => new Promise<never>(() => {}), cause: /no usable answer/ },
  ])('a credentials function that gives none fails the call with $cause', async ({ credentials, cause }) => {
    let provide: () => unknown = credentials;
    const client = env.client({ ...anonymous(), commandTimeout: 1500, credentials: () => provide() });
    await expect(client.ping()).rejects.toMatchObject(unavailable(cause));
    provide = () => ({ password: 'default-secret' });
    await until(() => client.ping().then(() => true));
  });

  if (topology === 'cluster') {
    test("a password that is changed in a borrowed client's options is used", async () => {
      await rotate('first-secret');
      const redisOptions = { username: 'app', password: 'first-secret' };
      const borrowed = quiet(new Cluster(env.options.cluster!.nodes, { redisOptions, lazyConnect: true }));
      const client = env.client({ client: borrowed });
      await client.connect();
      borrowed.options.redisOptions!.password = 'second-secret';
      await rotate('second-secret');
      expect(await callEverything(client, 'name')).toEqual(everyCall('ok'));
    });
  }

  test('the ACL line in the docs is enough for everything', async () => {
    const [master] = await env.topology.masters();
    const isOld = (await info(master!, 'redis_version'))!.startsWith('6.');
    const rules = documentedRules().filter(
      (rule) => !(isOld && /^\+s(publish|subscribe|unsubscribe)/.test(rule)),
    );
    await setUser('least', 'resetchannels', ...rules);
    const open = () =>
      env.client({
        ...anonymous(),
        keyPrefix: 'shop:',
        credentials: () => ({ username: 'least', password: 'secret' }),
      });
    const [holder, other] = [open(), open()];
    await holder.connect();

    const stakes = await putEverythingAtStake('{stake}', holder, other);
    expect(await holder.listLocks()).not.toEqual([]);
    expect(await stakes.settle()).toEqual(SETTLED);
    const cache = holder.getCache('products', { ttl: '1m' });
    await cache.getOrLoad('page', () => 'old', { tags: ['t'] });
    expect(await cache.get('page')).toBe('old');
    const near = holder.getCache('products', nearOptions({ lease: ENDLESS }));
    await keepNear(near, 'page', 'old', { tags: ['t'] });
    await cache.evictTagsAfter('t', () => {});
    expect(await near.get('page')).toBeUndefined();
    await cache.clearAfter(() => {});
    await holder.getRateLimiter('logins', { rate: 1, per: '1h' }).reset();
    await holder.getOnce('hooks', { ttl: '1m' }).forget('event');
    const ticks = holder.getTicks('job', { overlap: false, rerun: true, waitTime: undefined });
    await ticks.join(1, 1000);
    expect(await ticks.run([2, 3], 1000, async () => 'ran')).toBe('ran');
    expect(env.logs).toEqual([]);
    for (const { admin } of await env.topology.masters()) {
      const denials = ((await admin.call('ACL', 'LOG')) as string[][]).filter((entry) =>
        entry.includes('least'),
      );
      // ioredis names itself to the server, and does not mind a refusal.
      expect(
        denials
          .map((entry) => entry[entry.indexOf('object') + 1])
          .filter((what) => !what!.startsWith('client')),
      ).toEqual([]);
    }
  });
});

function documentedRules(): string[] {
  const [, line] = /^ACL SETUSER app (.*)/m.exec(
    readFileSync(join(ROOT, 'docs/managed-services.md'), 'utf8'),
  )!;
  return line!.split(' ');
}

test('the ACL line in the docs, the check command and the scripts agree', () => {
  expect(documentedRules().filter((rule) => rule.startsWith('+'))).toEqual(COMMAND_RULES);
  const called = readdirSync(join(ROOT, 'lib'), { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.ts'))
    .flatMap((file) => [...readFileSync(join(ROOT, 'lib', file), 'utf8').matchAll(/redis\.p?call\('(\w+)'/g)])
    .map(([, name]) => `+${name!.toLowerCase()}`);
  // HELLO needs no right, and SENTINEL goes to other servers.
  const allowed = COMMAND_RULES.map((rule) => rule.split('|')[0]);
  expect([...new Set(called)].filter((rule) => !allowed.includes(rule)).sort()).toEqual([
    '+hello',
    '+sentinel',
  ]);
});
