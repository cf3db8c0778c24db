import pg from 'pg';
import { startPostgres } from '../../build/tools/postgres-server.js';

export async function postgres() {
  const { url, port, stop } = await startPostgres();
  const { hostname: host, username: user, password } = new URL(url);
  const address = { host, port, user, password, database: 'postgres' };
  const client = new pg.Client(address);
  await client.connect();
  const { rows } = await client.query('SHOW server_version');
  await client.end();
  return { address, version: `PostgreSQL ${rows[0].server_version.split(' ')[0]}`, stop };
}
