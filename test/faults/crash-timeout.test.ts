import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { type Hold, RedissonModule } from 'nestjs-redisson';
import { KINDS, rivalOf, take } from '../crashes/jobs.js';
import { all, contest, entered, JOBS, ON, presenceOf, seenByMaster, TIMEOUT } from '../crashes/support.js';
import { HOST, Nodes, replicated } from '../support/nodes.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

/** For a holder that must get through in time, even on a busy machine. */
const TOLERANT = { ...ON, crashTimeout: 3 * TIMEOUT };
const isBeat = ({ bytes }: { bytes: Buffer }) => bytes.includes(':presence:');

describe('a holder that is cut off', () => {
  const env = useRedis('standalone');

  async function holdThroughProxy(options: object) {
    const [name, proxy] = [env.name(), await env.proxy()];
    const client = env.client({ ...options, url: proxy.url });
    const holds = await Promise.all(KINDS.map((kind) => take(client, kind, `${name}:${kind}`)));
    return { name, proxy, client, holds: holds as Hold[] };
  }

  test.each(['only Redis', 'both sides'])('aborts before a rival enters, if %s saw the cut', async (who) => {
    const { name, proxy, client, holds } = await holdThroughProxy(TOLERANT);
    const aborted = new Set<Hold>();
    for (const hold of holds) hold.signal.addEventListener('abort', () => aborted.add(hold));
    const rival = env.client(ON);
    const entries = KINDS.map(async (kind, index) => {
      const hold = await take(rival, rivalOf(kind), `${name}:${kind}`, { waitTime: 30_000 });
      return { entered: hold !== null, aborted: aborted.has(holds[index]!), held: holds[index]!.held };
    });
    if (who === 'both sides') {
      proxy.refuse();
    } else {
      proxy.silence();
      proxy.cutServers();
    }
    expect(await Promise.all(entries)).toEqual(all({ entered: true, aborted: true, held: false }));
    expect(holds[0]!.signal.reason.message).toContain('crashTimeout');

    proxy.heal();
    const next = await until(() => client.getLock(env.name()).tryLock());
    expect(await rival.getLock(next.name).tryLock()).toBeNull();
    await next.release();
  });

  test('keeps everything if it reconnects, and can be found dead again', async () => {
    const [name, proxy] = [env.name(), await env.proxy()];
    const holder = await env.spawn(JOBS, { ...TOLERANT, url: proxy.url });
    await holder.run('holdAll', name);
    const rival = env.client(ON);
    proxy.cut();
    expect(entered(await contest(rival, name, 6 * TIMEOUT))).toEqual(all(false));
    expect(await holder.run('states')).toEqual(all('held'));
    await seenByMaster(env.topology, holder.pid);
    await holder.kill();
    expect(entered(await contest(rival, name, 30_000))).toEqual(all(true));
  });

  /** Resolves once the holder has sent heartbeats without a subscription for longer than one protects it. */
  async function holdUnsubscribed() {
    const [name, proxy] = [env.name(), await env.proxy()];
    const holder = await env.spawn(JOBS, { ...ON, crashTimeout: 2 * TIMEOUT, url: proxy.url });
    await holder.run('holdAll', name);
    proxy.cutSubscribers();
    const rival = env.client(ON);
    expect(entered(await contest(rival, name, 3.5 * TIMEOUT))).toEqual(all(false));
    expect(await holder.run('states')).toEqual(all('held'));
    return { name, holder, rival };
  }

  test('from its subscription alone keeps everything, and frees it by dying', async () => {
    const { name, holder, rival } = await holdUnsubscribed();
    await holder.kill();
    expect(entered(await contest(rival, name, 15_000))).toEqual(all(true));
  });

  test('from its subscription and then blocked knows of its loss before its event loop turns', async () => {
    const { name, holder, rival } = await holdUnsubscribed();
    const folder = mkdtempSync(join(tmpdir(), 'nestjs-redisson-gate-'));
    try {
      const states = holder.run('blockUntilFileExists', join(folder, 'open'));
      const holds = await contest(rival, name, 15_000);
      writeFileSync(join(folder, 'open'), '');
      expect([entered(holds), await states]).toEqual([all(true), all('lost')]);
    } finally {
      rmSync(folder, { recursive: true });
    }
  });

  test('while blocked loses everything, and learns of it from its first heartbeat', async () => {
    const [name, proxy] = [env.name(), await env.proxy()];
    const holder = await env.spawn(JOBS, { ...TOLERANT, url: proxy.url });
    await holder.run('holdAll', name);
    holder.pause();
    proxy.cut();
    expect(await take(env.client(ON), 'lock', `${name}:lock`, { waitTime: 30_000 })).not.toBeNull();
    holder.resume();
    await until(async () => !(await holder.run<string[]>('states')).includes('held'));
    // The first may have heard from its own renewal.
    expect((await holder.run<string[]>('reasons')).slice(1)).toEqual(
      all(expect.stringContaining('taken for dead')).slice(1),
    );
  });

  test('does not count a grant that it had asked for before it was taken for dead', async () => {
    const { proxy, client, holds } = await holdThroughProxy({ ...ON, commandTimeout: '1m' });
    const name = env.name();
    const presence = await presenceOf(env.topology, process.pid);
    const reply = proxy.holdReplies(({ bytes }) => bytes.includes(name), { once: true });
    const taking = client.getLock(name).tryLock();
    await reply.withheld;
    // The heartbeats' answers wait behind that reply, and no second connection may bring them.
    proxy.holdRequests('ping');
    await until(() => !holds[0]!.held);
    const [stale] = (await env.admin.hkeys(name)).filter((field) => field !== 'mode');
    await reply.deliver();
    proxy.heal();

    const hold = (await taking)!;
    // A rival's eviction, delayed until now.
    await env.admin.hdel(name, stale!);
    await expect(hold.release()).resolves.toBeUndefined();
    expect(Number(await env.admin.hget(presence, 'term'))).toBeGreaterThan(1);
  });

  test('gives no hold while its heartbeats are refused', async () => {
    const [name, proxy] = [env.name(), await env.proxy()];
    void proxy.failNext((request) => request.command === 'eval' && isBeat(request));
    const lock = env.client({ ...ON, crashTimeout: '1m', url: proxy.url }).getLock(name);
    await expect(lock.lock()).rejects.toMatchObject({ code: 'REDIS_UNAVAILABLE' });
    expect((await lock.lock()).held).toBe(true);
  });

  test('keeps its heartbeat, and evicts the dead, while Redis is out of memory', async () => {
    const name = env.name();
    const [dead, live] = await Promise.all([env.spawn(JOBS, ON), env.spawn(JOBS, TOLERANT)]);
    await Promise.all([dead.run('hold', 'lock', name), live.run('hold', 'lock', env.name())]);
    const presence = await presenceOf(env.topology, live.pid);
    const rival = env.client(TOLERANT);
    await (await rival.getLock(env.name()).lock()).release();
    await env.admin.config('SET', 'maxmemory', '1');
    try {
      await dead.kill();
      const due = Number(await env.admin.hget(presence, 'due'));
      await until(async () => Number(await env.admin.hget(presence, 'due')) > due);
      await until(async () => {
        await rival
          .getLock(name)
          .tryLock()
          .catch(() => {});
        return (await env.admin.exists(name)) === 0;
      });
      expect(await live.run('states')).toEqual(['held']);
    } finally {
      await env.admin.config('SET', 'maxmemory', '0');
    }
  });
});

describe('a user without a right that crashTimeout needs', () => {
  const env = useRedis('standalone');
  const setRights = (...rules: string[]) =>
    env.admin.call('ACL', 'SETUSER', 'app', 'reset', 'on', '>secret', '~*', '&*', '+@all', ...rules);
  const APP = { ...ON, redis: { username: 'app', password: 'secret' } };

  test.each([
    ['-info', '+info'],
    ['-pubsub', '+pubsub'],
    ['-hmget', '+hmget'],
    ['-hrandfield', '+hrandfield'],
    ['-zrandmember', '+zrandmember'],
    ['-subscribe', '+subscribe with access to channels'],
    ['resetchannels', '+subscribe with access to channels'],
  ])('with %s cannot start an app or take a lock', async (rule, cure) => {
    await setRights(rule);
    const refusal = `crashTimeout needs rights that the Redis user lacks: ${cure}. Allow them`;
    const imports = [RedissonModule.forRoot({ ...env.options, ...APP })];
    await expect(Test.createTestingModule({ imports }).compile()).rejects.toThrow(refusal);
    const lock = env.client(APP).getLock(env.name());
    await expect(lock.lock()).rejects.toThrow(refusal);
    expect(await env.admin.exists(lock.name)).toBe(0);
    await setRights();
    expect((await lock.lock()).held).toBe(true);
  });

  test('keeps its holds when the right is taken away, and gets no new ones', async () => {
    await setRights();
    const client = env.client({ ...APP, crashTimeout: 2 * TIMEOUT });
    const hold = await client.getLock(env.name()).lock();
    await setRights('-pubsub');
    const refusal = await until(() =>
      client
        .getLock(env.name())
        .withLock(() => '')
        .catch((error: Error) => error.message),
    );
    expect(refusal).toContain('lacks: +pubsub.');
    expect(hold.held).toBe(true);
  });
});

describe("a server's first replica", () => {
  const env = useRedis('standalone');
  const replicationId = async () => /master_replid:(\w+)/.exec(await env.admin.info('replication'))![1];

  test('does not hide a death that came before it', async () => {
    const name = env.name();
    const holder = await env.spawn(JOBS, ON);
    await holder.run('holdAll', name);
    await holder.kill();
    const before = await replicationId();
    const nodes = await Nodes.create({});
    try {
      await nodes.startData(['--replicaof', HOST, String(env.topology.port)]);
      await replicated(await env.topology.masterOf(name), 1);
      expect(await replicationId()).not.toBe(before);
      expect(entered(await contest(env.client(ON), name, 10_000))).toEqual(all(true));
    } finally {
      await nodes.stop();
    }
  });
});

// The holder is paused throughout, so it cannot show itself to the new server before the rivals ask.
describe('a new server takes nobody for dead', () => {
  async function outlive(env: ReturnType<typeof useRedis>, replace: (presence: string) => Promise<unknown>) {
    const name = env.name();
    const holder = await env.spawn(JOBS, TOLERANT);
    await holder.run('holdAll', name);
    const presence = await presenceOf(env.topology, holder.pid);
    const running = await env
      .client({ ...ON, crashTimeout: '20s' })
      .getLock(env.name())
      .lock();
    holder.pause();
    await replace(presence);
    const due = await until(async () => Number(await env.admin.hget(presence, 'due')));
    const rival = env.client(ON);
    const waitTime = Math.max(0, due - Date.now()) + 1.5 * TIMEOUT;
    expect(entered(await contest(rival, name, waitTime))).toEqual(all(false));

    holder.resume();
    await seenByMaster(env.topology, holder.pid);
    expect(await holder.run('states')).toEqual(all('held'));
    await holder.kill();
    expect(entered(await contest(rival, name, 30_000))).toEqual(all(true));
    return running.release();
  }

  describe('standalone', () => {
    const folder = mkdtempSync(join(tmpdir(), 'nestjs-redisson-data-'));
    const env = useRedis('standalone', { args: ['--dir', folder] });
    afterAll(() => rmSync(folder, { recursive: true, force: true }));
    test('after a restart that kept the data', () =>
      expect(
        outlive(env, async () => {
          await env.admin.save();
          await env.topology.restart();
        }),
      ).resolves.toBeUndefined());
  });

  describe('a server that keeps its process', () => {
    const env = useRedis('standalone');
    test('after it was a replica for a while', () =>
      expect(
        outlive(env, async () => {
          // Its own address leads to no master, so it keeps its data.
          await env.admin.replicaof(HOST, env.topology.port);
          await env.admin.client('KILL', 'TYPE', 'pubsub');
          await env.admin.replicaof('NO', 'ONE');
        }),
      ).resolves.toBeUndefined());
  });

  describe('Sentinel', () => {
    const env = useRedis('sentinel');
    test('after a failover', () =>
      expect(outlive(env, () => env.topology.failOver())).resolves.toBeUndefined());
  });

  describe('Cluster', () => {
    const env = useRedis('cluster');
    test('after a failover', () =>
      expect(outlive(env, (presence) => env.topology.failOver(presence))).resolves.toBeUndefined());
    test('after a slot has moved', () =>
      expect(outlive(env, (presence) => env.topology.moveSlot(presence))).resolves.toBeUndefined());
  });
});
