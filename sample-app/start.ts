// `npm start`: a Redis server, a database file and two replicas, until Ctrl-C.
import { randomBytes } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startRedis } from '../tools/redis-server.js';
import { removeKeys } from './launcher/remove-keys.js';
import { ReplicaProcess } from './launcher/replica-process.js';
import { showAround } from './launcher/show-around.js';
import { createDatabase } from './shop/schema.js';

const cleanups: (() => Promise<unknown>)[] = [];
const stopping = new AbortController();
const stopped = new Promise((resolve) => stopping.signal.addEventListener('abort', resolve));

function fail(error: Error): void {
  if (stopping.signal.aborted) return;
  console.error(error.message);
  process.exitCode = 1;
  stopping.abort();
}

async function run(): Promise<void> {
  const folder = await mkdtemp(join(tmpdir(), 'sample-shop-'));
  cleanups.push(() => rm(folder, { recursive: true, force: true }));
  const databaseFile = join(folder, 'shop.db');
  createDatabase(databaseFile);

  // Each run has a database of its own, so it needs keys of its own too.
  const keyPrefix = `sample-${randomBytes(3).toString('hex')}:`;
  let redisUrl = process.env.REDIS_URL;
  if (redisUrl) {
    const sharedUrl = redisUrl;
    cleanups.push(() => removeKeys(sharedUrl, keyPrefix));
  } else {
    const server = await startRedis();
    cleanups.push(() => server.stop());
    redisUrl = server.url;
  }

  const settings = { redisUrl, keyPrefix, databaseFile };
  const program = new URL('main.js', import.meta.url);
  const replicas = ['A', 'B'].map((name) => new ReplicaProcess(program, { ...settings, name }, fail));
  cleanups.push(() => Promise.all(replicas.map((replica) => replica.stop())));

  Promise.all(replicas.map((replica) => replica.listening))
    .then((listening) => showAround(listening, settings, stopping.signal))
    .catch(fail);
  await stopped;
}

for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => stopping.abort());

await run().catch(fail);
for (const cleanup of cleanups.reverse())
  await cleanup().catch((error: Error) => console.error(`Could not clean up: ${error.message}`));
