import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { chown, realpath, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { findPostgresBinary } from './postgres-binary.js';
import { HOST, type ServerProcess, startServer } from './server-process.js';

const run = promisify(execFile);

export interface PostgresServer extends ServerProcess {
  readonly url: string;
}

/** PostgreSQL refuses to run as root, so root runs it as `nobody`, who cannot enter root's own folders. */
const STAND_IN = { user: { uid: 65534, gid: 65534 }, cacheHome: '/var/cache', parentFolder: '/tmp' };

const SETTINGS = [
  `listen_addresses=${HOST}`,
  'unix_socket_directories=',
  'fsync=off',
  // In the server's folder, so that nothing stays behind in /dev/shm.
  'dynamic_shared_memory_type=mmap',
];

/** Starts a private, empty server on loopback that ends, at the latest, with this process. */
export async function startPostgres(): Promise<PostgresServer> {
  const standIn = process.getuid?.() === 0 ? STAND_IN : undefined;
  const binary = await findPostgresBinary(standIn?.cacheHome);
  // The log is read for its English words.
  const spawnOptions = { ...standIn?.user, env: { ...process.env, LC_ALL: 'C' } };
  // Any local user can reach the port, and a superuser can run programs.
  const password = randomUUID();

  const server = await startServer({
    binary,
    spawnOptions,
    parentFolder: standIn?.parentFolder,
    async prepare(folder, port) {
      await writeFile(join(folder, 'password'), password);
      if (standIn) {
        for (const file of ['password', '.'])
          await chown(join(folder, file), standIn.user.uid, standIn.user.gid);
      }
      const initdb = join(dirname(await realpath(binary)), 'initdb');
      const access = ['--username=postgres', '--pwfile=password', '--auth=scram-sha-256'];
      await run(initdb, ['--no-sync', '--encoding=UTF8', ...access, 'data'], {
        ...spawnOptions,
        cwd: folder,
      });
      return ['-D', 'data', '-p', String(port), ...SETTINGS.flatMap((setting) => ['-c', setting])];
    },
    ready: /database system is ready to accept connections/,
    // A KILL would leave its child processes and shared memory behind.
    signal: 'QUIT',
  });
  return { ...server, url: `postgres://postgres:${password}@${HOST}:${server.port}/postgres` };
}
