import { existsSync } from 'node:fs';
import { chown, mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { cachedBinary, type Distribution, onPath } from './binaries.js';
import { HOST, type ServerProcess, STAND_IN, startServer } from './server-process.js';

/** Debian keeps it off an ordinary user's PATH. */
const DEBIAN_BINARY = 'usr/sbin/mariadbd';

const MARIADB: Distribution = {
  title: 'MariaDB',
  program: 'mariadbd',
  byHand: { brew: 'mariadb', apt: 'mariadb-server-core' },
  condaPackage: 'mariadb',
  debianPackage: 'mariadb-server-core',
  debianPrograms: async () => [DEBIAN_BINARY],
};

export interface MariaDbServer extends ServerProcess {
  /** Names the empty database `app`. */
  readonly url: string;
}

/** Starts a private, empty server on loopback that ends, at the latest, with this process. */
export async function startMariaDb(): Promise<MariaDbServer> {
  const installed = onPath('mariadbd') ?? [`/${DEBIAN_BINARY}`].find((file) => existsSync(file));
  const server = await startServer({
    binary: installed ?? (await cachedBinary(MARIADB, STAND_IN?.cacheHome)),
    spawnOptions: STAND_IN?.user,
    parentFolder: STAND_IN?.parentFolder,
    async prepare(folder, port) {
      const data = join(folder, 'data');
      // Each folder among the data is a database.
      await mkdir(join(data, 'app'), { recursive: true });
      if (STAND_IN) {
        for (const each of [folder, data, join(data, 'app')])
          await chown(each, STAND_IN.user.uid, STAND_IN.user.gid);
      }
      return [
        '--no-defaults',
        `--datadir=${data}`,
        `--socket=${join(data, 'socket')}`,
        `--bind-address=${HOST}`,
        `--port=${port}`,
        '--innodb-flush-log-at-trx-commit=0',
        // It has no accounts, so it may touch no file outside its own folder.
        '--skip-grant-tables',
        `--secure-file-priv=${data}`,
      ];
    },
    ready: /ready for connections/,
    signal: 'KILL',
  });
  return { ...server, url: `mysql://app@${HOST}:${server.port}/app` };
}
