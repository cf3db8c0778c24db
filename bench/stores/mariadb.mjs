import { existsSync } from 'node:fs';
import { chown, mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { createConnection } from 'mariadb';
import { onPath } from '../../build/tools/binaries.js';
import { HOST, startServer } from '../../build/tools/server-process.js';

// Debian keeps it off an ordinary user's PATH.
const DEBIAN_BINARY = '/usr/sbin/mariadbd';
const NOBODY = { uid: 65534, gid: 65534 };

export async function mariadb() {
  const binary = onPath('mariadbd') ?? DEBIAN_BINARY;
  if (!existsSync(binary)) throw new Error("mariadbd is not on PATH. Debian's is in mariadb-server-core");
  const standIn = process.getuid() === 0 ? NOBODY : undefined;

  const { port, stop } = await startServer({
    binary,
    spawnOptions: standIn,
    async prepare(folder, port) {
      const data = join(folder, 'data');
      await mkdir(data);
      if (standIn) for (const each of [folder, data]) await chown(each, standIn.uid, standIn.gid);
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

  const address = { host: HOST, port, user: 'bench' };
  const connection = await createConnection(address);
  await connection.query('CREATE DATABASE bench');
  await connection.query('CREATE TABLE bench.locks (name VARCHAR(100) PRIMARY KEY) ENGINE = InnoDB');
  const version = `MariaDB ${connection.serverVersion().split('-')[0]}`;
  await connection.end();
  return { address: { ...address, database: 'bench' }, version, stop };
}
