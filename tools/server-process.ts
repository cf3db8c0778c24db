import { spawn, type SpawnOptions } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

export interface ServerProcess {
  readonly port: number;
  readonly pid: number;
  /** Kills the server, as a crash would, and removes its files. Safe to call twice. */
  stop(): Promise<void>;
}

/** How to run one kind of server. */
export interface Recipe {
  readonly binary: string;
  /** Fills the server's empty folder, and gives its command-line arguments. */
  readonly prepare: (folder: string, port: number) => Promise<string[]>;
  /** What it logs once it serves. */
  readonly ready: RegExp;
  /** Ends it at once. */
  readonly signal: 'KILL' | 'QUIT';
  /** Where its folder is made. Default: the system's place for temporary files. */
  readonly parentFolder?: string;
  readonly spawnOptions?: Pick<SpawnOptions, 'uid' | 'gid' | 'env'>;
}

export const HOST = '127.0.0.1';
/** SQL servers refuse to run as root, so root runs them as `nobody`, who cannot enter root's own folders. */
export const STAND_IN =
  process.getuid?.() === 0
    ? { user: { uid: 65534, gid: 65534 }, cacheHome: '/var/cache', parentFolder: '/tmp' }
    : undefined;
const START_TIMEOUT = 30_000;
const PORT_ATTEMPTS = 20;
// A Redis Cluster node also listens 10,000 ports higher, so a port can be free and still too high.
const BAD_PORT = /Address (already )?in use|port number too high/;

export async function freePort(): Promise<number> {
  const listener = createServer().listen(0, HOST);
  await once(listener, 'listening');
  const { port } = listener.address() as AddressInfo;
  await once(listener.close(), 'close');
  return port;
}

/** Starts a server, on a free port unless one is given. It ends, at the latest, with this process. */
export async function startServer(recipe: Recipe, port?: number): Promise<ServerProcess> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await launch(recipe, port ?? (await freePort()));
    } catch (error) {
      if (port || attempt === PORT_ATTEMPTS || !BAD_PORT.test((error as Error).message)) throw error;
    }
  }
}

async function launch(recipe: Recipe, port: number): Promise<ServerProcess> {
  const { binary, ready, signal, parentFolder = tmpdir() } = recipe;
  const folder = await mkdtemp(join(parentFolder, 'nestjs-redisson-'));
  const logFile = join(folder, 'server.log');
  const giveUp = async (error: Error): Promise<never> => {
    await rm(folder, { recursive: true });
    throw new Error(`Could not run ${binary}: ${error.message}`, { cause: error });
  };
  const args = await recipe.prepare(folder, port).catch(giveUp);

  const log = openSync(logFile, 'a');
  // Detached, so that Ctrl-C reaches the clients first and they can still release what they hold.
  const server = spawn(binary, args, {
    ...recipe.spawnOptions,
    cwd: folder,
    detached: true,
    stdio: ['ignore', log, log],
  });
  closeSync(log);
  await once(server, 'spawn').catch(giveUp);
  const pid = server.pid!;

  // The reaper's input closes however this process ends, even by SIGKILL, when no exit handler would run.
  const reap = `read _; kill -s ${signal} "$0"; rm -rf "$1"`;
  const reaper = spawn('/bin/sh', ['-c', reap, String(pid), folder], {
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
    server.kill(`SIG${signal}`);
    await exited;
  };

  // Only the log tells that it is this server that listens: a stranger on the port would answer a ping too.
  const deadline = performance.now() + START_TIMEOUT;
  while (!ready.test(await readFile(logFile, 'utf8').catch(() => ''))) {
    if (server.exitCode !== null || server.signalCode !== null || performance.now() > deadline) {
      await stop();
      throw new Error(`${binary} did not start:\n${await exited}`);
    }
    await sleep(10);
  }
  server.unref();
  reaper.unref();
  return { port, pid, stop };
}
