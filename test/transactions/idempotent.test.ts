import { afterAll, beforeAll, expect, it } from '@jest/globals';
import { spawnWorker, type Worker } from '../support/spawn.js';
import { linkPackages } from './replica.js';
import { useServers } from './use-servers.js';

const servers = useServers();
const workers: Worker[] = [];
let urls: string[];

beforeAll(async () => {
  await linkPackages();
  const { options } = servers.redis;
  const start = async () => {
    const worker = await spawnWorker('transactions/app/idempotent.jobs.js', options);
    workers.push(worker);
    return worker.run<string>('serve', servers.url, options);
  };
  urls = await Promise.all([start(), start()]);
});
afterAll(() => Promise.all(workers.map((worker) => worker.kill())));

async function post(replica: number, path: string, order: object) {
  const response = await fetch(`${urls[replica]}/${path}`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', 'idempotency-key': 'key' },
    body: JSON.stringify(order),
  });
  return [response.status, response.headers.has('idempotent-replayed'), await response.json()];
}

it.each(['inside', 'around'])(
  'with a transaction %s the handler, only a commit is replayed',
  async (path) => {
    expect(await post(0, path, { failsAtCommit: true })).toEqual([500, false, expect.anything()]);
    expect(await post(1, path, { isRefused: true })).toEqual([
      409,
      false,
      { statusCode: 409, message: 'Conflict' },
    ]);
    expect(await post(0, path, {})).toEqual([201, false, { value: 1 }]);
    expect(await post(1, path, {})).toEqual([201, true, { value: 1 }]);
    expect([await servers.counter(), await servers.isLocked()]).toEqual([1, false]);
  },
);
