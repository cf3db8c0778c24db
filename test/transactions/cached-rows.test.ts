import { afterAll, beforeAll, beforeEach, expect, it } from '@jest/globals';
import pg from 'pg';
import { startPostgres } from '../../tools/postgres-server.js';
import { spawnWorker, type Worker } from '../support/spawn.js';
import { useRedis } from '../support/use-redis.js';
import { startMongoDb } from './mongodb.js';
import { linkPackages } from './replica.js';

const SCHEMA = `
  CREATE TABLE customers (id int PRIMARY KEY, password text);
  CREATE TABLE invoices (id bigint PRIMARY KEY, total numeric, issued_at timestamptz, scan bytea, "customerId" int);
  INSERT INTO customers VALUES (1, 'secret');
  INSERT INTO invoices VALUES (${2n ** 60n}, 19.99, '2020-02-02T02:02:02Z', '\\x00ff', 1);`;

const redis = useRedis('standalone');
const servers: Record<string, { url: string; stop(): Promise<unknown> }> = {};
let worker: Worker;

beforeEach(() => void worker.events.splice(0));

// The first start on a machine may have to fetch the servers.
beforeAll(async () => {
  servers.postgres = await startPostgres();
  servers.mongodb = await startMongoDb();
  const admin = new pg.Client(servers.postgres.url);
  await admin.connect();
  await admin.query(SCHEMA);
  await admin.end();
  await linkPackages();
  worker = await spawnWorker('transactions/app/rows.jobs.js', redis.options);
}, 600_000);

afterAll(async () => {
  await worker?.kill();
  await Promise.all(Object.values(servers).map((server) => server.stop()));
});

it.each([
  ['prismaRows', 'postgres'],
  ['typeOrmRows', 'postgres'],
  ['mongooseRows', 'mongodb'],
])('%s come back from the cache and from a record as the database gave them', async (job, server) => {
  await worker.run(job, servers[server]!.url);
  expect(worker.emitted('log')).toEqual([]);
});

it.each([false, true])(
  'a Mongoose document is never stored, and so can be saved (`type`: %s)',
  async (isTyped) => {
    await worker.run('mongooseDocuments', servers.mongodb!.url, isTyped);
    expect(worker.emitted('log')).toEqual([
      expect.stringMatching(/cache "orders-\w+" is not stored/),
      expect.stringMatching(/not stored.*counts as done/),
    ]);
  },
);
