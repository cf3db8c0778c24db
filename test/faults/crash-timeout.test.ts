import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from '@jest/globals';
import type { Hold } from 'nestjs-redisson';
import { KINDS, rivalOf, take } from '../crashes/jobs.js';
import { all, contest, entered, JOBS, ON, presenceOf, seenByMaster, TIMEOUT } from '../crashes/support.js';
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

  test('is not taken for dead while blocked, once it knows that it cannot subscribe', async () => {
    const [name, proxy] = [env.name(), await env.proxy()];
    const holder = await env.spawn(JOBS, { ...TOLERANT, url: proxy.url });
    await holder.run('holdAll', name);
    const presence = await presenceOf(env.topology, holder.pid);
    proxy.cutSubscribers();
    await until(async () => (await env.admin.hexists(presence, 'server')) === 0);
    holder.pause();
    expect(entered(await contest(env.client(ON), name, 2 * TOLERANT.crashTimeout))).toEqual(all(false));
    holder.resume();
    expect(await holder.run('states')).toEqual(all('held'));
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

describe.each(['-info', '-pubsub', '-subscribe'])('a user with %s', (rule) => {
  const user = { username: 'app', password: 'secret', rules: ['~*', '&*', '+@all', rule] };
  const env = useRedis('standalone', { user });

  test('is told, and is never taken for dead', async () => {
    const name = env.name();
    const holder = await env.spawn(JOBS, { ...ON, crashTimeout: 500 });
    await holder.run('hold', 'lock', name);
    await until(() => holder.emitted<string>('log').some((line) => line.startsWith('crashTimeout needs')));
    holder.pause();
    const rival = env.client({ ...ON, url: env.topology.url });
    expect(await take(rival, 'lock', name, { waitTime: 1500 })).toBeNull();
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
