import { afterAll, afterEach, beforeAll, beforeEach } from '@jest/globals';
import type { RedissonOptions } from 'nestjs-redisson';
import pg from 'pg';
import { type PostgresServer, startPostgres } from '../../tools/postgres-server.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import type { LibraryName } from './app/libraries/index.js';
import { call, type Step } from './app/plan.js';
import { Replica } from './replica.js';

// The first start on a machine may have to fetch the server.
const START_TIMEOUT = 600_000;
/** Counters and prices have the ids below this. */
export const ITEMS = 3;

const SCHEMA = `
  CREATE TABLE counters (id int PRIMARY KEY, value int);
  CREATE TABLE changes (id int, change int);
  CREATE TABLE prices (id int PRIMARY KEY, amount int, version int);
  CREATE TABLE past_prices (id int, amount int, version int);

  -- A row in this table acts during COMMIT: it fails it, or holds it up behind an advisory lock.
  CREATE TABLE at_commit (fails boolean);
  CREATE FUNCTION at_commit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF NEW.fails THEN RAISE 'The commit fails'; END IF;
    PERFORM pg_advisory_xact_lock(1);
    RETURN NULL;
  END $$;
  CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON at_commit INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION at_commit();`;

const RESET = `
  DELETE FROM counters; DELETE FROM changes; DELETE FROM prices; DELETE FROM past_prices;
  INSERT INTO counters SELECT generate_series(0, ${ITEMS - 1}), 0;
  INSERT INTO prices SELECT generate_series(0, ${ITEMS - 1}), 100, 0;
  INSERT INTO past_prices SELECT * FROM prices;`;

export const failingCommit: Step = call('sql', 'INSERT INTO at_commit VALUES (true)');

export interface ReplicaOptions extends RedissonOptions {
  follow?: boolean;
}

/** Gives a test file a Redis and a PostgreSQL. Each test starts with counters at 0 and prices at 100. */
export function useServers() {
  const redis = useRedis('standalone');
  const ofThisTest: Replica[] = [];
  let postgres: PostgresServer;
  let admin: pg.Pool;
  /** The session that holds the advisory lock. */
  let gatekeeper: pg.PoolClient;

  const rows = async (sql: string, ...parameters: unknown[]) => (await admin.query(sql, parameters)).rows;
  const start = (library: LibraryName, { follow = true, ...options }: ReplicaOptions = {}) =>
    Replica.start(
      library,
      { url: postgres.url, follow },
      { url: redis.topology.url, followTransactions: follow, ...options },
    );

  beforeAll(async () => {
    postgres = await startPostgres();
    admin = new pg.Pool({ connectionString: postgres.url });
    // A connection that is still closing when the server stops reports that.
    admin.on('error', () => {});
    gatekeeper = await admin.connect();
    await admin.query(SCHEMA);
  }, START_TIMEOUT);

  beforeEach(() => admin.query(RESET));

  afterEach(async () => {
    await Promise.all(ofThisTest.splice(0).map((replica) => replica.worker.kill()));
    await gatekeeper.query('SELECT pg_advisory_unlock_all()');
    // What a failed test has left open would block the next.
    await admin.query(
      "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE state ~ 'in transaction'",
    );
  });

  afterAll(async () => {
    gatekeeper?.release();
    await admin?.end();
    await postgres?.stop();
  });

  return {
    redis,
    rows,
    get url() {
      return postgres.url;
    },

    /** A replica for this test alone. */
    async replica(library: LibraryName, options?: ReplicaOptions): Promise<Replica> {
      const replica = await start(library, options);
      ofThisTest.push(replica);
      return replica;
    },

    /** Two replicas that the tests of a describe block share. */
    usePair(library: LibraryName, options?: ReplicaOptions): { a: Replica; b: Replica } {
      const pair = {} as { a: Replica; b: Replica };
      beforeAll(async () => {
        [pair.a, pair.b] = await Promise.all([start(library, options), start(library, options)]);
      }, START_TIMEOUT);
      afterAll(() => Promise.all(Object.values(pair).map((replica) => replica.worker.kill())));
      return pair;
    },

    counter: async (id = 0): Promise<number> =>
      (await rows('SELECT * FROM counters WHERE id = $1', id))[0].value,
    setCounter: (value: number) => rows('UPDATE counters SET value = $1 WHERE id = 0', value),
    isLocked: async (name = 'counter:0') => (await redis.admin.exists(name)) === 1,

    /** Resolves once that many processes have a place in the lock's queue. */
    async queued(name: string, processes = 1): Promise<void> {
      const client = redis.client();
      await until(async () => (await client.inspect(name)).waiting >= processes);
    },

    /** Resolves once that many transactions are open and idle. */
    async openTransactions(count: number): Promise<void> {
      const open = "SELECT FROM pg_stat_activity WHERE state = 'idle in transaction'";
      await until(async () => (await rows(open)).length >= count);
    },

    /** A step that holds up its transaction's COMMIT inside the server, after the replica has sent it. */
    async commitGate() {
      await gatekeeper.query('SELECT pg_advisory_lock(1)');
      const waiting = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted";
      return {
        step: call('sql', 'INSERT INTO at_commit VALUES (false)'),
        reached: () => until(async () => (await rows(waiting)).length > 0),
        open: () => gatekeeper.query('SELECT pg_advisory_unlock(1)'),
      };
    },
  };
}

export type Servers = ReturnType<typeof useServers>;
