// Which providers are followed, and ways of using a client that the replicas' plans do not have.
import { afterEach, describe, expect, jest, test } from '@jest/globals';
import { type INestApplicationContext, Injectable, type Provider } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import knex, { type Knex } from 'knex';
import { RedissonClient, RedissonModule } from 'nestjs-redisson';
import pg from 'pg';
import { deferred } from '../support/until.js';
import { useServers } from './use-servers.js';

const servers = useServers();
const { isLocked } = servers;
let app: INestApplicationContext;
let client: RedissonClient;
let close: (() => unknown) | undefined;

async function boot(...providers: Provider[]): Promise<void> {
  const imports = [RedissonModule.forRoot({ url: servers.redis.topology.url })];
  app = await (await Test.createTestingModule({ imports, providers }).compile()).init();
  client = app.get(RedissonClient);
}

const underLock = <T>(work: () => T) => client.getLock('counter:0').withLock(work);

afterEach(async () => {
  await app.close();
  await close?.();
  close = undefined;
});

test('mocks and proxies that throw are left alone', async () => {
  const refuse = () => {
    throw new Error('No request is active');
  };
  const connection = { useDb: jest.fn(), readyState: 1 };
  const proxy = new Proxy({}, { get: refuse, ownKeys: refuse });
  await boot({ provide: 'MONGO', useValue: connection }, { provide: 'CONFIG', useValue: { proxy } });
  expect(Reflect.ownKeys(connection)).toEqual(['useDb', 'readyState']);
});

describe('a pg pool that a service makes in onModuleInit', () => {
  @Injectable()
  class Database {
    pool!: pg.Pool;

    onModuleInit() {
      this.pool = new pg.Pool({ connectionString: servers.url });
      close = () => this.pool.end();
    }
  }

  async function begin(): Promise<pg.PoolClient> {
    await boot(Database);
    const connection = await app.get(Database).pool.connect();
    await connection.query('BEGIN');
    return connection;
  }

  test('is followed, until an abandoned connection goes back', async () => {
    const connection = await begin();
    await underLock(() => connection.query('SELECT 1'));
    expect(await isLocked()).toBe(true);
    connection.release(true);
    await underLock(() => {});
  });

  test('lets a method lock while its transaction is busy with a cursor', async () => {
    const connection = await begin();
    await connection.query('SELECT 1');
    const locked = deferred();
    // A submittable keeps the connection until it has sent its query and read the answer, as a cursor does.
    const query = new pg.Query('SELECT 2');
    const submit = query.submit.bind(query);
    query.submit = (socket) => void locked.promise.then(() => submit(socket));
    await underLock(() => void connection.query(query));
    locked.resolve();
    await connection.query('COMMIT');
    connection.release();
    expect(await isLocked()).toBe(false);
  });
});

describe('Knex', () => {
  async function open(): Promise<Knex> {
    const db = knex({ client: 'pg', connection: servers.url });
    close = () => db.destroy();
    await boot({ provide: 'KNEX', useValue: { db } });
    return db;
  }

  test('a query builder that is returned, not awaited, joins its transaction', async () => {
    const db = await open();
    const cache = client.getCache('counters', { ttl: '1h' });
    const trx = await db.transaction();
    await underLock(() => trx('counters').increment('value'));
    expect(await cache.getOrLoad(0, () => trx('counters').first('value') as never)).toEqual({ value: 1 });
    expect(await isLocked()).toBe(true);
    await trx.rollback();
    expect([await cache.get(0), await isLocked()]).toEqual([undefined, false]);
  });

  test('a clone with user parameters is followed', async () => {
    const clone = (await open()).withUserParams({ tenant: 'acme' });
    expect(await clone.transaction(() => underLock(() => {}).then(() => isLocked()))).toBe(true);
  });
});
