import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { findRedisBinary } from './redis-binary.js';

export interface RedisServer {
  readonly port: number;
  readonly url: string;
  readonly pid: number;
  /** Kills the server, as a crash would, and removes its files. Safe to call twice. */
  stop(): Promise<void>;
}

export interface RedisServerOptions {
  /** Default: a free one. */
  port?: number;
  /** Further command-line arguments, such as `['--requirepass', 'secret']`. */
  args?: string[] | ((port: number) => string[]);
  /** Lines of the configuration file, which is where a sentinel takes its settings from. */
  config?: string[];
}

const HOST = '127.0.0.1';
const START_TIMEOUT = 30_000;
const PORT_ATTEMPTS = 20;
const READY = /Ready to accept connections|Sentinel ID is/;
// A cluster node also listens 10,000 ports higher, so a port can be free and still too high.
const BAD_PORT = /Address (already )?in use|port number too high/;

export async function freePort(): Promise<number> {
  const listener = createServer().listen(0, HOST);
  await once(listener, 'listening');
  const { port } = listener.address() as AddressInfo;
  await once(listener.close(), 'close');
  return port;
}

/** Starts a private server on loopback that persists nothing and ends, at the latest, with this process. */
export async function startRedis(options: RedisServerOptions = {}): Promise<RedisServer> {
  const binary = await findRedisBinary();
  for (let attempt = 1; ; attempt++) {
    try {
      return await launch(binary, options.port ?? (await freePort()), options);
    } catch (error) {
      if (options.port || attempt === PORT_ATTEMPTS || !BAD_PORT.test((error as Error).message)) throw error;
    }
  }
}

async function launch(binary: string, port: number, options: RedisServerOptions): Promise<RedisServer> {
  const { args = [], config = [] } = options;
  const folder = await mkdtemp(join(tmpdir(), 'nestjs-redisson-'));
  const configFile = join(folder, 'redis.conf');
  const logFile = join(folder, 'redis.log');
  await writeFile(configFile, [`bind ${HOST}`, `port ${port}`, ...config].join('\n'));
  const extraArgs = typeof args === 'function' ? args(port) : args;

  const log = openSync(logFile, 'a');
  // Detached, so that Ctrl-C reaches the clients first and they can still release what they hold.
  const server = spawn(binary, [configFile, '--save', '', ...extraArgs], {
    cwd: folder,
    detached: true,
    stdio: ['ignore', log, log],
  });
  closeSync(log);
  await once(server, 'spawn').catch(async (error: Error) => {
    await rm(folder, { recursive: true });
    throw new Error(`Could not run ${binary}: ${error.message}`, { cause: error });
  });
  const pid = server.pid!;

  // The reaper's input closes however this process ends, even by SIGKILL, when no exit handler would run.
  const reaper = spawn('/bin/sh', ['-c', 'read _; kill -9 "$0"; rm -rf "$1"', String(pid), folder], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  const exited = once(server, 'exit').then(async () => {
    reaper.kill();
    const output = await readFile(logFile, 'utf8').catch(() => '');
    await rm(folder, { recursive: true, force: true, maxRetries: 3 });
    return output;
  });
  const stop = async (): Promise<void> => {
    server.ref();
    server.kill('SIGKILL');
    await exited;
  };

  // Only the log tells that it is this server that listens: a stranger on the port would answer a PING too.
  const deadline = performance.now() + START_TIMEOUT;
  while (!READY.test(await readFile(logFile, 'utf8').catch(() => ''))) {
    if (server.exitCode !== null || server.signalCode !== null || performance.now() > deadline) {
      await stop();
      throw new Error(`${binary} did not start:\n${await exited}`);
    }
    await sleep(10);
  }
  server.unref();
  reaper.unref();
  return { port, url: `redis://${HOST}:${port}`, pid, stop };
}
