import { randomUUID } from 'node:crypto';
import { afterAll, afterEach, beforeAll, beforeEach } from '@jest/globals';
import { MongoClient } from 'mongodb';
import mysql from 'mysql2/promise';
import type { RedissonOptions } from 'nestjs-redisson';
import pg from 'pg';
import { startMariaDb } from '../../../tools/mariadb-server.js';
import { startPostgres } from '../../../tools/postgres-server.js';
import { spawnWorker, type Worker } from '../../support/spawn.js';
import { useRedis } from '../../support/use-redis.js';
import { startMongoDb } from '../mongodb.js';
import { linkPackages } from '../replica.js';
import type { DatabaseName } from './clients.js';
import { type Cell, FIRST_PAYMENT, type Step } from './plan.js';

// The first start on a machine may have to fetch the servers.
const START_TIMEOUT = 900_000;
/** Each test starts with these rows, all at `START`. */
export const IDS = Array.from({ length: 12 }, (_, id) => id);
export const START = 100;

interface Row {
  id: number;
  value: number;
}

/** A database server, and a view of it that goes around the apps. */
interface Server {
  url: string;
  rows(): Promise<Row[]>;
  reset(): Promise<unknown>;
  query(sql: string): Promise<unknown>;
  stop(): Promise<unknown>;
}

async function startSql(name: 'postgres' | 'mariadb'): Promise<Server> {
  const server = await (name === 'postgres' ? startPostgres() : startMariaDb());
  const { url } = server;
  const pool =
    name === 'postgres'
      ? new pg.Pool({ connectionString: url }).on('error', () => {})
      : mysql.createPool(url);
  const query = async (sql: string) => {
    const result = await (pool as pg.Pool).query(sql);
    return result.rows ?? result[0];
  };
  await query('CREATE TABLE counters (id int PRIMARY KEY, value int)');
  return {
    url,
    query,
    rows: () => query('SELECT * FROM counters ORDER BY id'),
    reset: () =>
      query('DELETE FROM counters').then(() =>
        query(`INSERT INTO counters VALUES ${IDS.map((id) => `(${id}, ${START})`).join()}`),
      ),
    stop: () => pool.end().then(() => server.stop()),
  };
}

async function startMongo(): Promise<Server> {
  const server = await startMongoDb();
  const client = new MongoClient(server.url);
  const counters = client.db().collection<{ _id: number; value: number }>('counters');
  return {
    url: server.url,
    query: () => Promise.reject(new Error('MongoDB has no SQL')),
    rows: async () => (await counters.find().toArray()).map(({ _id, value }) => ({ id: _id, value })),
    reset: () =>
      counters.deleteMany().then(() => counters.insertMany(IDS.map((_id) => ({ _id, value: START })))),
    stop: () => client.close().then(() => server.stop()),
  };
}

export class Replica {
  worker!: Worker;
  private readonly gates: string[] = [];

  run<T = unknown>(...steps: Step[]): Promise<T> {
    const result = this.worker.run<T>('perform', ...steps);
    // A test awaits a plan only after it has done something else.
    result.catch(() => {});
    return result;
  }

  /** What a failed test has left open would block the next. */
  openGates(): void {
    for (const name of this.gates.splice(0)) this.worker.signal(name);
  }

  /** A place in a plan where the replica stops until the test lets it go on. */
  gate() {
    const name = randomUUID();
    this.gates.push(name);
    return {
      step: ['stop', name] as Step,
      reached: () => this.worker.event(name),
      open: () => this.worker.signal(name),
    };
  }
}

/** Gives a test file a Redis of TEST_TOPOLOGY, the three databases and two processes, which start a new app for each cell. */
export function useReplicas(jobs = 'transactions/styles/jobs.js') {
  const redis = useRedis();
  const [a, b] = [new Replica(), new Replica()];
  const servers = {} as Record<DatabaseName, Server>;
  let current: Server | undefined;

  const spawn = async (replica: Replica) => (replica.worker = await spawnWorker(jobs, redis.options));

  beforeAll(async () => {
    await linkPackages();
    await Promise.all([
      startSql('postgres').then((server) => (servers.postgres = server)),
      startSql('mariadb').then((server) => (servers.mariadb = server)),
      startMongo().then((server) => (servers.mongodb = server)),
      spawn(a),
      spawn(b),
    ]);
  }, START_TIMEOUT);

  beforeEach(async () => current?.reset());

  afterEach(() => [a, b].forEach((replica) => replica.openGates()));

  afterAll(async () => {
    await Promise.all([a, b].map(async ({ worker }) => worker?.kill()));
    await Promise.all(Object.values(servers).map((server) => server.stop()));
  });

  async function boot(cell: Cell, options: RedissonOptions | null = {}, replicas = [a, b]): Promise<void> {
    current = servers[cell[1]];
    const settings = options && { ...redis.options, ...options };
    await Promise.all(replicas.map(({ worker }) => worker.run('boot', cell, current!.url, settings)));
    await current.reset();
  }

  return {
    redis,
    servers,
    a,
    b,
    boot,
    /** Starts both replicas' apps for the tests of a describe block. */
    use: (cell: Cell, options?: RedissonOptions) => beforeAll(() => boot(cell, options)),
    value: async (id: number) => (await current!.rows()).find((row) => row.id === id)?.value,
    /** The number of each payment that is stored, in order. */
    payments: async () =>
      (await current!.rows())
        .flatMap(({ id, value }) => (id >= FIRST_PAYMENT ? [value] : []))
        .sort((x, y) => x - y),
    isLocked: async (name: string) => (await redis.admin.exists(name)) === 1,
    /** Runs that many plans at once, on the two replicas in turn. An error becomes its name. */
    onBoth: (count: number, plan: (index: number) => Step) =>
      Promise.all(
        Array.from({ length: count }, (_, index) =>
          (index % 2 ? a : b).run(plan(index)).catch((error: Error) => error.name),
        ),
      ),
  };
}
