import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from '@jest/globals';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

const MAIN = fileURLToPath(new URL('../../dist/esm/cli/main.js', import.meta.url));
const PASSWORD = 'hunter2-secret';
const JAVA = '3f2c1a9e-7b4d-4c1e-9a55-0d6e8f7a1b2c:41';

const urlOf = (port, password = PASSWORD) => `redis://:${password}@127.0.0.1:${port}`;

function start(url: string, args: string[], env = {}) {
  const child = spawn(process.execPath, [MAIN, ...args], {
    env: { ...env, REDIS_URL: url },
    timeout: 50_000,
  });
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
  return { child, output, ended: once(child, 'close').then(([code]) => ({ code, ...output })) };
}

async function run(url: string, args: string[], input = '') {
  const { child, ended } = start(url, args);
  child.stdin.on('error', () => {}).end(input);
  const result = await ended;
  expect(result.stdout + result.stderr).not.toContain(PASSWORD);
  return result;
}

describe('the command', () => {
  const redis = useRedis('standalone', { password: PASSWORD });
  const url = () => urlOf(redis.topology.port);

  test('points to --prefix when a lock looks free without one', async () => {
    await redis.client({ keyPrefix: 'shop:' }).getLock('held').lock();
    const outputs = await Promise.all([
      run(url(), ['inspect', 'held']),
      run(url(), ['unlock', 'held']),
      run(url(), ['inspect', 'free', '--prefix', 'shop:']),
      run(url(), ['inspect', 'shop:held']),
    ]);
    expect(outputs.map(({ stdout }) => stdout.includes('--prefix'))).toEqual([true, true, false, false]);
  });

  test('prints tables and JSON in which no control character survives', async () => {
    const name = 'evil\u001b[2J\n\u009b\u202e';
    await redis.client({ keyPrefix: 'shop:' }).getLock(name).lock();
    await redis.admin.hset('shop:java', JAVA, 1);

    const [table, detail, json] = await Promise.all([
      run(url(), ['locks', '--prefix', 'shop:']),
      run(url(), ['inspect', name, '--prefix', 'shop:']),
      run(urlOf(redis.topology.port, 'overridden'), ['locks', '--prefix=shop:', '--json', '--url', url()]),
    ]);
    expect(table.stdout.split('\n')).toEqual([
      expect.stringMatching(/^NAME +MODE +TTL +HELD BY +AGE +WAITING$/),
      expect.stringMatching(
        new RegExp(String.raw`^evil\\u001b\[2J\\u000a\\u009b\\u202e +write +\d+s .* pid ${process.pid} `),
      ),
      expect.stringMatching(/^java +write +none +java +- +0$/),
      '',
    ]);
    expect(detail.stdout).toMatch(new RegExp(`^nestjs-redisson +\\S+ +${process.pid} `, 'm'));
    expect(JSON.parse(json.stdout)).toMatchObject([{ name }, { name: 'java', ttl: null }]);
    for (const { code, stdout } of [table, detail, json]) {
      expect(code).toBe(0);
      expect(stdout.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\p{Cf}]/u);
    }
  });

  test('unlocks only after a yes, and never ordinary data', async () => {
    const client = redis.client();
    await client.getMultiLock('silent', 'no', 'yes', 'forced').lock();
    await redis.admin.hset('user', 'name', 'x');

    const results = await Promise.all([
      run(url(), ['unlock', 'silent']),
      run(url(), ['unlock', 'no'], 'no\n'),
      run(url(), ['unlock', 'user', '--yes']),
      run(url(), ['unlock', 'yes'], 'y\n'),
      run(url(), ['unlock', 'forced', '--yes', '--json']),
      run(url(), ['unlock', 'free']),
    ]);
    expect(results.map(({ code }) => code)).toEqual([1, 1, 1, 0, 0, 0]);
    expect(JSON.parse(results[4].stdout)).toEqual({ name: 'forced', unlocked: true });
    expect(await redis.keys('[a-z]*').then((keys) => keys.filter((key) => !key.includes(':')))).toEqual([
      'no',
      'silent',
      'user',
    ]);
  });

  test('spares a holder that came while it was asking', async () => {
    const lock = redis.client().getLock('order');
    const first = await lock.lock();
    const { child, output, ended } = start(url(), ['unlock', 'order']);
    await until(() => output.stderr.includes('[y/N]'));
    await first.release();
    await lock.lock();
    child.stdin.write('yes\n');

    expect(await ended).toMatchObject({ code: 1, stderr: expect.stringContaining('new holder') });
    expect(await lock.isLocked()).toBe(true);
  });

  test('watches', async () => {
    const { child, output, ended } = start(url(), ['locks', '--watch', '--json']);
    try {
      await until(() => output.stdout.startsWith('[]\n'));
      await redis.client().getLock('late').lock();
      await until(() => output.stdout.includes('"name":"late"'));
    } finally {
      child.kill('SIGINT');
    }
    expect((await ended).stderr).toBe('');
  });

  test('tells bad usage from failure, and repeats no password', async () => {
    const results = await Promise.all([
      run(url(), ['--help']),
      run(url(), [url()]),
      run(url(), ['locks', `--url${url()}`]),
      run(`${url()}/not-a-db`, ['locks']),
      run(url(), ['inspect']),
      run(urlOf(redis.topology.port, `${PASSWORD}-wrong`), ['locks']),
    ]);
    expect(results.map(({ code }) => code)).toEqual([0, 2, 2, 2, 2, 1]);
    expect(results[0].stdout).toContain('unlock NAME');
    expect(results[5].stderr).toContain('WRONGPASS');
  });
});

describe('on a cluster', () => {
  const redis = useRedis('cluster', { password: PASSWORD, replicas: 0 });

  test('the client and the command see every shard, given any one node', async () => {
    const names = ['a', 'b', 'c', 'x{y'];
    const client = redis.client();
    await client.getMultiLock(...names).lock();
    const masters = await Promise.all(names.map((name) => redis.topology.masterOf(name)));
    expect(new Set(masters).size).toBe(3);
    expect((await client.listLocks()).map(({ name }) => name)).toEqual(names);

    const url = urlOf(masters[0]!.port);
    expect((await run(url, ['unlock', 'b', '--yes'])).code).toBe(0);
    const { stdout } = await run(url, ['locks', '--json']);
    expect(JSON.parse(stdout).map(({ name }) => name)).toEqual(['a', 'c', 'x{y']);
  });
});

describe('over TLS', () => {
  const redis = useRedis('cluster', { password: PASSWORD, replicas: 0, tls: true });

  test('the command keeps to TLS on every node', async () => {
    await redis.client().getMultiLock('a', 'b', 'c').lock();
    const { admin, port } = await redis.topology.masterOf('a');
    const [, certificate] = (await admin.config('GET', 'tls-cert-file')) as string[];

    const url = urlOf(port).replace('redis:', 'rediss:');
    const { stdout } = await start(url, ['locks', '--json'], { NODE_EXTRA_CA_CERTS: certificate }).ended;
    expect(JSON.parse(stdout)).toHaveLength(3);
  });
});

describe('with Sentinel', () => {
  const redis = useRedis('sentinel', { password: PASSWORD });

  test('the command asks it for the master', async () => {
    await redis.client().getLock('order').lock();
    const { sentinels, name } = redis.options.redis!;
    const { port } = sentinels![0]!;

    const [found, hint] = await Promise.all([
      run(urlOf(port), ['locks', '--sentinel', name!, '--json']),
      run(`redis://127.0.0.1:${port}`, ['locks']),
    ]);
    expect(JSON.parse(found.stdout)).toMatchObject([{ name: 'order' }]);
    expect(hint).toMatchObject({ code: 2, stderr: expect.stringContaining('--sentinel') });
  });
});
