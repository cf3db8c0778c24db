import { createConnection } from 'mariadb';
import { startMariaDb } from '../../build/tools/mariadb-server.js';
import { HOST } from '../../build/tools/server-process.js';

export async function mariadb() {
  const { port, stop } = await startMariaDb();
  const address = { host: HOST, port, user: 'bench' };
  const connection = await createConnection(address);
  await connection.query('CREATE DATABASE bench');
  await connection.query('CREATE TABLE bench.locks (name VARCHAR(100) PRIMARY KEY) ENGINE = InnoDB');
  const version = `MariaDB ${connection.serverVersion().split('-')[0]}`;
  await connection.end();
  return { address: { ...address, database: 'bench' }, version, stop };
}
