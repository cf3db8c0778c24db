import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { describe, expect, test } from '@jest/globals';
import { GROUP } from '../support/topologies/sentinel.js';
import { useRedis } from '../support/use-redis.js';

const MAIN = fileURLToPath(new URL('../../dist/esm/cli/main.js', import.meta.url));
const ALL_WELL = { version: 'ok', writable: 'ok', eviction: 'ok', replicas: 'ok', slots: 'ok', rights: 'ok' };

const run = (url: string, args: string[], env = {}) =>
  promisify(execFile)(process.execPath, [MAIN, 'check', ...args], { env: { ...env, REDIS_URL: url } }).catch(
    (error) => error,
  );

async function check(url: string, args: string[] = [], env = {}) {
  const { code = 0, stdout, stderr } = await run(url, ['--json', ...args], env);
  expect(stderr).toBe('');
  const findings = JSON.parse(stdout);
  const by = (pick) => Object.fromEntries(findings.map((finding) => [finding.check, pick(finding)]));
  return { code, status: by(({ status }) => status), text: by(({ detail, fix }) => `${detail} Fix: ${fix}`) };
}

describe('on a bare server', () => {
  const env = useRedis('standalone');

  test('check finds nothing wrong, and leaves nothing behind', async () => {
    expect(await check(env.topology.url)).toMatchObject({ code: 0, status: ALL_WELL });
    expect(await env.keys()).toEqual([]);
  });

  test('check names each missing right', async () => {
    const rules = ['on', '>secret', '~shop:*', 'resetchannels', '+@all', '-time', '-zadd', '-info'];
    await env.admin.call('ACL', 'SETUSER', 'app', ...rules);
    const url = env.topology.url.replace('//', '//app:secret@');
    const [prefixed, bare] = await Promise.all([check(url, ['--prefix', 'shop:']), check(url)]);
    expect(prefixed).toMatchObject({ code: 1, status: { version: 'ok', eviction: 'warn', rights: 'fail' } });
    expect(prefixed.text.rights).toContain('lacks &shop:* +info +time +zadd.');
    expect(bare.status.writable).toBe('fail');
    expect(bare.text.rights).toMatch(/~\*.*--prefix/);
  });

  test('check only warns of a right that locks can do without', async () => {
    await env.admin.call('ACL', 'SETUSER', 'plain', 'on', '>secret', '~*', '&*', '+@all', '-pubsub');
    const result = await check(env.topology.url.replace('//', '//plain:secret@'));
    expect(result).toMatchObject({ code: 0, status: { writable: 'ok', rights: 'warn' } });
    expect(result.text.rights).toContain('lacks +pubsub.');
  });

  test('check fails, with the cause, on a wrong password', async () => {
    const { code, stderr } = await run(env.topology.url.replace('//', '//nobody:hunter2@'), []);
    expect([code, stderr]).toEqual([1, expect.stringContaining('WRONGPASS')]);
    expect(stderr).not.toContain('hunter2');
  });
});

describe('on a server that evicts and has a replica', () => {
  const env = useRedis('standalone', {
    replicas: 1,
    args: ['--maxmemory', '1gb', '--maxmemory-policy', 'volatile-lru'],
  });

  test('check only warns of the eviction with --allow-eviction', async () => {
    const { code, status, text } = await check(env.topology.url, ['--allow-eviction']);
    expect([code, status]).toEqual([0, { ...ALL_WELL, eviction: 'warn' }]);
    expect(text.eviction).toMatch(/volatile-lru.*Fix: .*noeviction/);
  });

  test('check fails on the eviction, with the fix', async () => {
    const { code, stdout } = await run(env.topology.url, []);
    expect(code).toBe(1);
    expect(stdout).toMatch(/^eviction +fail .*volatile-lru.*\n +Fix: .*noeviction.*--allow-eviction/m);
    expect(stdout).toMatch(/^replicas +ok .*grants wait for one/m);
  });

  test('check fails at the replica', async () => {
    const [replica] = await env.topology.replicasOf(await env.topology.masterOf(''));
    const { code, status, text } = await check(replica!.url);
    expect([code, status.writable]).toEqual([1, 'fail']);
    expect(text.writable).toMatch(/READONLY.*Fix: .*connect to its master/);
  });
});

describe('on a cluster without WAIT', () => {
  const env = useRedis('cluster', {
    shards: 1,
    withoutWait: true,
    args: ['--cluster-require-full-coverage', 'no'],
  });

  test('check fails on it, and also once a slot has no master', async () => {
    const { url, admin } = await env.topology.masterOf('');
    const { code, status, text } = await check(url);
    expect([code, status]).toEqual([1, { ...ALL_WELL, replicas: 'fail' }]);
    expect(text.replicas).toMatch(/WAIT is refused.*replicaSync: false/);
    const accepted = await check(url, ['--no-replica-sync']);
    expect([accepted.code, accepted.status]).toEqual([0, { ...ALL_WELL, replicas: 'warn' }]);

    for (const node of [admin, (await env.topology.replicasOf(await env.topology.masterOf('')))[0]!.admin])
      await node.call('CLUSTER', 'DELSLOTS', 7);
    expect(await check(url)).toMatchObject({
      code: 1,
      text: { slots: expect.stringContaining('serves 1 of') },
    });
  });
});

describe('on a TLS cluster whose certificate names a host', () => {
  const env = useRedis('cluster', { replicas: 0, tls: 'by name' });

  test('check reaches every node through that name, and none without it', async () => {
    const { admin, port, url } = await env.topology.masterOf('');
    const [, NODE_EXTRA_CA_CERTS] = (await admin.config('GET', 'tls-cert-file')) as string[];
    const named = await check(`rediss://localhost:${port}`, [], { NODE_EXTRA_CA_CERTS });
    expect(named).toMatchObject({
      code: 0,
      status: ALL_WELL,
      text: { slots: expect.stringContaining('Masters: 3') },
    });
    expect(await run(url, [], { NODE_EXTRA_CA_CERTS })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('certificate'),
    });
  });
});

describe('with Sentinel', () => {
  const env = useRedis('sentinel');

  test('check finds nothing wrong', async () => {
    const { url } = env.topology.sentinels[0]!;
    expect(await check(url, ['--sentinel', GROUP])).toMatchObject({ code: 0, status: ALL_WELL });
  });
});
