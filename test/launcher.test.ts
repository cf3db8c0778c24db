import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterEach, beforeEach, describe, expect, test } from '@jest/globals';
import { Redis } from 'ioredis';
import { findRedisBinary } from '../tools/redis-binary.js';
import { type RedisServer, type RedisServerOptions, startRedis } from '../tools/redis-server.js';
import { until } from './support/until.js';

const launcher = new URL('../build/tools/redis-server.js', import.meta.url);

/** Starts a server from another process, which prints the port and then runs `ending`. */
function launchInChild(env: NodeJS.ProcessEnv, ending = 'await server.stop()') {
  const program = `import { startRedis } from '${launcher.href}'; const server = await startRedis(); console.log(server.port); ${ending}`;
  return promisify(execFile)(process.execPath, ['--input-type=module', '-e', program], { env });
}

async function listens(port: number) {
  const socket = connect(port, '127.0.0.1');
  return once(socket, 'connect')
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

const servers: RedisServer[] = [];
let scratch: string;

async function start(options?: RedisServerOptions) {
  const server = await startRedis(options);
  servers.push(server);
  return server;
}

beforeEach(async () => {
  scratch = await mkdtemp(join(tmpdir(), 'launcher-test-'));
});

afterEach(async () => {
  await Promise.all(servers.splice(0).map((server) => server.stop()));
  await rm(scratch, { recursive: true, force: true });
});

describe('a launched server', () => {
  test('listens on loopback only, persists nothing and leaves nothing behind', async () => {
    const server = await start();
    const redis = new Redis(server.url);
    const setting = async (name: string) => ((await redis.config('GET', name)) as string[])[1]!;
    const [bind, save, appendOnly, folder] = await Promise.all(
      ['bind', 'save', 'appendonly', 'dir'].map(setting),
    );
    redis.disconnect();
    expect({ bind, save, appendOnly }).toEqual({ bind: '127.0.0.1', save: '', appendOnly: 'no' });
    expect(existsSync(folder!)).toBe(true);

    await server.stop();
    expect(await listens(server.port)).toBe(false);
    expect(existsSync(folder!)).toBe(false);
  });

  test('moves to another port when the chosen one has been taken', async () => {
    const squatter = await start();
    let attempts = 0;
    const server = await start({ args: () => (++attempts === 1 ? ['--port', String(squatter.port)] : []) });
    expect(attempts).toBeGreaterThan(1);
    expect(await listens(server.port)).toBe(true);
  });

  test('fails with the reason when a port that was asked for is taken, or an argument is wrong', async () => {
    const { port } = await start();
    await expect(start({ port })).rejects.toThrow(/in use/);
    await expect(start({ args: ['--no-such-setting', '1'] })).rejects.toThrow(
      /no-such-setting|configuration/i,
    );
  });

  test.each([
    ['runs to its end', ''],
    ['is killed', "process.kill(process.pid, 'SIGKILL')"],
  ])('ends when its parent %s', async (_, ending) => {
    const { stdout } = await launchInChild({ ...process.env, TMPDIR: scratch }, ending).catch(
      (error) => error,
    );
    expect(Number(stdout)).toBeGreaterThan(0);
    await until(async () => !(await listens(Number(stdout))) && (await readdir(scratch)).length === 0);
  });
});

describe('with no Redis on PATH', () => {
  const bareMachine = () => ({ PATH: join(scratch, 'bin'), XDG_CACHE_HOME: join(scratch, 'cache') });

  /** A package manager that needs no network. */
  async function installMicromamba(script: string) {
    await mkdir(join(scratch, 'bin'));
    const source = `#!/bin/sh\nPATH='${process.env.PATH}'\n${script}`;
    await writeFile(join(scratch, 'bin/micromamba'), source, { mode: 0o755 });
  }

  test('processes that fetch at once share one copy, and later ones fetch nothing', async () => {
    await installMicromamba(`
      echo >> '${scratch}/fetches'
      until [ "$(wc -l < '${scratch}/fetches')" -ge 3 ]; do sleep 0.05; done
      while [ "$1" != --prefix ]; do shift; done
      mkdir -p "$2/bin"
      printf '#!/bin/sh\\nexec "%s" "$@"\\n' '${await findRedisBinary()}' > "$2/bin/redis-server"
      chmod +x "$2/bin/redis-server"`);

    await Promise.all([1, 2, 3].map(() => launchInChild(bareMachine())));
    await launchInChild(bareMachine());

    expect(await readFile(join(scratch, 'fetches'), 'utf8')).toBe('\n\n\n');
    expect(await readdir(join(scratch, 'cache/nestjs-redisson'))).toEqual(['redis', expect.any(String)]);
  });

  test('a failed fetch gives its reason and the command that installs Redis', async () => {
    await installMicromamba('echo no route to the channel >&2; exit 1');
    await expect(launchInChild(bareMachine())).rejects.toThrow(/install redis[^]*no route to the channel/);
    expect(await readdir(join(scratch, 'cache/nestjs-redisson'))).toEqual([]);
  });

  test('a REDIS_SERVER that does not exist is named', async () => {
    const missing = join(scratch, 'missing');
    await expect(launchInChild({ ...bareMachine(), REDIS_SERVER: missing })).rejects.toThrow(
      `Could not run ${missing}`,
    );
  });
});
