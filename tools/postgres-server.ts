import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { chown, realpath, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { findPostgresBinary } from './postgres-binary.js';
import { HOST, type ServerProcess, STAND_IN, startServer } from './server-process.js';

const run = promisify(execFile);

export interface PostgresServer extends ServerProcess {
  readonly url: string;
}

const SETTINGS = [
  `listen_addresses=${HOST}`,
  'unix_socket_directories=',
  'fsync=off',
  // In the server's folder, so that nothing stays behind in /dev/shm.
  'dynamic_shared_memory_type=mmap',
];

/** Starts a private, empty server on loopback that ends, at the latest, with this process. */
export async function startPostgres(): Promise<PostgresServer> {
  const binary = await findPostgresBinary(STAND_IN?.cacheHome);
  // The log is read for its English words.
  const spawnOptions = { ...STAND_IN?.user, env: { ...process.env, LC_ALL: 'C' } };
  // Any local user can reach the port, and a superuser can run programs.
  const password = randomUUID();

  const server = await startServer({
    binary,
    spawnOptions,
    parentFolder: STAND_IN?.parentFolder,
    async prepare(folder, port) {
      await writeFile(join(folder, 'password'), password);
      if (STAND_IN) {
        for (const file of ['password', '.'])
          await chown(join(folder, file), STAND_IN.user.uid, STAND_IN.user.gid);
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
