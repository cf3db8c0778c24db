import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { promisify } from 'node:util';
import { expect, test } from '@jest/globals';
import pg from 'pg';
import { startPostgres } from '../../tools/postgres-server.js';
import { until } from '../support/until.js';

const START_TIMEOUT = 600_000;
const launcher = new URL('../../build/tools/postgres-server.js', import.meta.url);

async function setting(url: string, name: string): Promise<string> {
  const client = new pg.Client(url);
  await client.connect();
  const { rows } = await client.query('SELECT current_setting($1) AS value', [name]);
  await client.end();
  return rows[0].value;
}

const refuses = (url: string) =>
  setting(url, 'port').then(
    () => false,
    (error) => error.code === 'ECONNREFUSED',
  );

function runInChild(program: string, env = process.env) {
  const source = `import { startPostgres } from '${launcher.href}'; const server = await startPostgres(); ${program}`;
  return promisify(execFile)(process.execPath, ['--input-type=module', '-e', source], { env });
}

test(
  'the server listens on loopback only, wants its password and leaves nothing behind',
  async () => {
    const server = await startPostgres();
    const folder = await setting(server.url, 'data_directory');
    expect(await setting(server.url, 'listen_addresses')).toBe('127.0.0.1');
    await expect(setting(server.url.replace('@', 'x@'), 'port')).rejects.toThrow(/password/);
    await server.stop();
    expect([await refuses(server.url), existsSync(folder)]).toEqual([true, false]);
  },
  START_TIMEOUT,
);

test('it ends when its parent is killed', async () => {
  const { stdout } = await runInChild("console.log(server.url); process.kill(process.pid, 'SIGKILL')").catch(
    (error) => error,
  );
  expect(stdout).toMatch(/^postgres:/);
  await until(() => refuses(stdout.trim()));
});

test('a POSTGRES_SERVER that does not exist is named', async () => {
  const env = { ...process.env, POSTGRES_SERVER: '/missing/postgres' };
  await expect(runInChild('', env)).rejects.toThrow('Could not run /missing/postgres');
});
