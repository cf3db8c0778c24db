// Each database library as an app would provide it, with the ways in which it runs a transaction. Nothing here knows of locks.

export type DatabaseName = 'postgres' | 'mariadb' | 'mongodb';
export type Isolation = 'READ COMMITTED' | 'REPEATABLE READ';
// oxlint-disable-next-line typescript/no-explicit-any -- each library has its own kind of handle
export type Handle = any;
export type Work = (handle: Handle) => Promise<unknown>;
export type Run = (work: Work, isolation?: Isolation) => Promise<unknown>;

/** Rows of `counters`. Without a handle, an operation is in no transaction. */
export interface Rows {
  read(handle: Handle, id: number): Promise<number>;
  write(handle: Handle, id: number, value: number): Promise<unknown>;
  insert(handle: Handle, id: number, value: number): Promise<unknown>;
}

export interface Client extends Rows {
  provider?: unknown;
  callback?: Run;
  byHand?: Run;
  savepoint?(handle: Handle, work: Work): Promise<unknown>;
  close(): unknown;
}

function inSql(query: (handle: Handle, sql: string) => Promise<Handle[]>): Rows {
  return {
    read: async (handle, id) => (await query(handle, `SELECT value FROM counters WHERE id = ${id}`))[0].value,
    write: (handle, id, value) => query(handle, `UPDATE counters SET value = ${value} WHERE id = ${id}`),
    insert: (handle, id, value) => query(handle, `INSERT INTO counters VALUES (${id}, ${value})`),
  };
}

/** The pattern that every library's manual shows. */
async function drive(handle: Handle, work: Work, commit: () => unknown, rollBack: () => unknown) {
  try {
    const result = await work(handle);
    await commit();
    return result;
  } catch (error) {
    await rollBack();
    throw error;
  }
}

const lower = (isolation?: Isolation) => isolation?.toLowerCase() as 'read committed' | undefined;

async function typeorm(url: string, database: DatabaseName, version = 'typeorm'): Promise<Client> {
  const { DataSource } = (await import(version)) as typeof import('typeorm');
  const source = await new DataSource({ type: database as 'postgres', url }).initialize();
  return {
    provider: source,
    ...inSql((manager = source.manager, sql) => manager.query(sql)),
    callback: (work, isolation) =>
      isolation ? source.transaction(isolation, work) : source.transaction(work),
    async byHand(work, isolation) {
      const runner = source.createQueryRunner();
      await runner.connect();
      await runner.startTransaction(isolation);
      const [commit, rollBack] = [() => runner.commitTransaction(), () => runner.rollbackTransaction()];
      return drive(runner.manager, work, commit, rollBack).finally(() => runner.release());
    },
    savepoint: (manager, work) => manager.transaction(work),
    close: () => source.destroy(),
  };
}

async function prisma(url: string, extended: boolean): Promise<Client> {
  const [{ PrismaClient }, { PrismaPg }] = [
    await import('@prisma/client'),
    await import('@prisma/adapter-pg'),
  ];
  class PrismaService extends PrismaClient {}
  const plain = new PrismaService({ adapter: new PrismaPg({ connectionString: url }) });
  const query = { $allOperations: ({ args, query }) => query(args) };
  const client: Handle = extended ? plain.$extends({ query }).$extends({ client: {} }) : plain;
  const levels = { 'READ COMMITTED': 'ReadCommitted', 'REPEATABLE READ': 'RepeatableRead' };
  return {
    // As nestjs-prisma provides an extended client.
    provider: extended ? { client } : client,
    read: async (tx = client, id) => (await tx.counter.findUnique({ where: { id } })).value,
    write: async (tx = client, id, value) => tx.counter.update({ where: { id }, data: { value } }),
    insert: async (tx = client, id, value) => tx.counter.create({ data: { id, value } }),
    callback: (work, isolation) =>
      client.$transaction(work, {
        maxWait: 60_000,
        timeout: 60_000,
        isolationLevel: isolation && levels[isolation],
      }),
    savepoint: (tx, work) => tx.$transaction(work),
    close: () => plain.$disconnect(),
  };
}

function inSession(start: () => Handle): Run {
  return async (work) => {
    const session = await start();
    session.startTransaction();
    // A commit that has failed has ended the transaction.
    const abort = () => session.inTransaction() && session.abortTransaction();
    return drive(session, work, () => session.commitTransaction(), abort).finally(() => session.endSession());
  };
}

async function mongoose(url: string): Promise<Client> {
  const { createConnection, Schema } = (await import('mongoose')).default;
  const connection = await createConnection(url).asPromise();
  const Counter = connection.model(
    'counters',
    new Schema({ _id: Number, value: Number }, { autoCreate: false }),
  );
  return {
    provider: connection,
    read: async (session, id) => (await Counter.findById(id, null, { session }))!.value!,
    write: async (session, _id, value) => Counter.updateOne({ _id }, { value }, { session }),
    insert: (session, _id, value) => Counter.create([{ _id, value }], { session }),
    callback: (work) => connection.transaction(work),
    byHand: inSession(() => connection.startSession()),
    close: () => connection.close(),
  };
}

async function mongodb(url: string): Promise<Client> {
  const client = new (await import('mongodb')).MongoClient(url);
  const counters = client.db().collection<{ _id: number; value: number }>('counters');
  return {
    provider: client,
    read: async (session, _id) => (await counters.findOne({ _id }, { session }))!.value,
    write: (session, _id, value) => counters.updateOne({ _id }, { $set: { value } }, { session }),
    insert: (session, _id, value) => counters.insertOne({ _id, value }, { session }),
    callback: (work) => client.withSession((session) => session.withTransaction(work)),
    byHand: inSession(() => client.startSession()),
    close: () => client.close(),
  };
}

async function poolOf(url: string, database: DatabaseName): Promise<Handle> {
  if (database === 'postgres') return new (await import('pg')).default.Pool({ connectionString: url });
  return (await import('mysql2/promise')).createPool(url);
}

/** pg gives `{ rows }`, and mysql2 `[rows, fields]`. */
const rowsOf = (result: Handle) => result.rows ?? result[0];

async function pool(url: string, database: DatabaseName): Promise<Client> {
  const pool = await poolOf(url, database);
  return {
    provider: { pool },
    ...inSql(async (connection = pool, sql) => rowsOf(await connection.query(sql))),
    async byHand(work, isolation) {
      const connection = await (pool.getConnection?.() ?? pool.connect());
      if (database === 'postgres') {
        await connection.query(`/* checkout */ BEGIN ${isolation ? `ISOLATION LEVEL ${isolation}` : ''}`);
      } else {
        if (isolation) await connection.query(`SET TRANSACTION ISOLATION LEVEL ${isolation}`);
        await connection.beginTransaction();
      }
      const [commit, rollBack] = [
        () => connection.commit?.() ?? connection.query('COMMIT'),
        () => connection.query('rollback;'),
      ];
      return drive(connection, work, commit, rollBack).finally(() => connection.release());
    },
    async savepoint(connection, work) {
      await connection.query('SAVEPOINT point');
      return drive(
        connection,
        work,
        () => connection.query('RELEASE SAVEPOINT point'),
        () => connection.query('ROLLBACK TO point'),
      );
    },
    close: () => pool.end(),
  };
}

async function drizzle(url: string, database: DatabaseName): Promise<Client> {
  const pool = await poolOf(url, database);
  const db: Handle = (
    await import(database === 'postgres' ? 'drizzle-orm/node-postgres' : 'drizzle-orm/mysql2')
  ).drizzle(pool);
  return {
    provider: db,
    ...inSql(async (tx = db, sql) => rowsOf(await tx.execute(sql))),
    callback: (work, isolation) => db.transaction(work, isolation && { isolationLevel: lower(isolation) }),
    savepoint: (tx, work) => tx.transaction(work),
    close: () => pool.end(),
  };
}

async function kysely(url: string, database: DatabaseName, providesPool: boolean): Promise<Client> {
  const { CompiledQuery, Kysely, MysqlDialect, PostgresDialect } = await import('kysely');
  const pool = await poolOf(url, database);
  const dialect =
    database === 'postgres' ? new PostgresDialect({ pool }) : new MysqlDialect({ pool: pool.pool });
  const db = new Kysely<object>({ dialect });
  const query = async (trx = db, sql: string) => (await trx.executeQuery(CompiledQuery.raw(sql))).rows;
  const at = (builder: Handle, isolation?: Isolation) =>
    isolation ? builder.setIsolationLevel(lower(isolation)) : builder;
  return {
    provider: providesPool ? { db, pool } : db,
    ...inSql(query),
    callback: (work, isolation) => at(db.withoutPlugins().transaction(), isolation).execute(work),
    async byHand(work, isolation) {
      const trx = await at(db.startTransaction(), isolation).execute();
      return drive(
        trx,
        work,
        () => trx.commit().execute(),
        () => trx.rollback().execute(),
      );
    },
    async savepoint(trx, work) {
      await query(trx, 'savepoint "point"'.replaceAll('"', database === 'postgres' ? '"' : '`'));
      return drive(
        trx,
        work,
        () => query(trx, 'release savepoint point'),
        () => query(trx, 'rollback to point'),
      );
    },
    close: () => db.destroy(),
  };
}

async function knex(url: string, database: DatabaseName, commitsInCallback: boolean): Promise<Client> {
  const db = (await import('knex')).default({
    client: database === 'postgres' ? 'pg' : 'mysql2',
    connection: url,
  });
  const byHand: Run = async (work, isolation) => {
    const trx = await db.transaction({ isolationLevel: lower(isolation) });
    return drive(
      trx,
      work,
      () => trx.commit(),
      () => trx.rollback(),
    );
  };
  return {
    provider: db,
    read: async (trx = db, id) => (await trx('counters').where({ id }).first()).value,
    write: async (trx = db, id, value) => trx('counters').where({ id }).update({ value }),
    insert: async (trx = db, id, value) => trx('counters').insert({ id, value }),
    callback: async (work, isolation) =>
      db.transaction(
        commitsInCallback
          ? (trx) =>
              void work(trx)
                .then((value) => trx.commit(value))
                .catch((error) => trx.rollback(error))
          : work,
        {
          isolationLevel: lower(isolation),
        },
      ),
    byHand,
    savepoint: async (trx, work) => trx.transaction(work),
    close: () => db.destroy(),
  };
}

async function sequelize(url: string): Promise<Client> {
  const { DataTypes, Sequelize } = await import('sequelize');
  const db = new Sequelize(url, { logging: false, pool: { max: 10 } });
  const Counter = db.define('counter', { value: DataTypes.INTEGER }, { timestamps: false });
  return {
    provider: db,
    read: async (options, id) => (await Counter.findByPk(id, options))!.get('value') as number,
    write: (options, id, value) => Counter.update({ value }, { where: { id }, ...options }),
    insert: (options, id, value) => Counter.create({ id, value }, options),
    callback: (work, isolationLevel) =>
      db.transaction({ isolationLevel } as object, (transaction) => work({ transaction })),
    async byHand(work, isolationLevel) {
      const transaction = await db.transaction({ isolationLevel } as object);
      return drive(
        { transaction },
        work,
        () => transaction.commit(),
        () => transaction.rollback(),
      );
    },
    savepoint: (options, work) => db.transaction(options, (transaction) => work({ transaction })),
    close: () => db.close(),
  };
}

async function mikroOrm(url: string): Promise<Client> {
  const { EntitySchema, MikroORM } = await import('@mikro-orm/postgresql');
  const properties = { id: { type: 'number', primary: true }, value: { type: 'number' } };
  const Counter = new EntitySchema<{ id: number; value: number }>({
    name: 'Counter',
    tableName: 'counters',
    properties,
  });
  const orm = await MikroORM.init({ clientUrl: url, entities: [Counter] });
  /** In a transaction, a change waits in memory until the commit. */
  const change = async (em: Handle, make: (em: Handle) => unknown) => {
    const used = em ?? orm.em.fork();
    await make(used);
    if (em === undefined) await used.flush();
  };
  return {
    provider: orm,
    async read(em = orm.em.fork(), id) {
      await em.flush();
      return (await em.findOneOrFail(Counter, id, { refresh: true })).value;
    },
    write: (em, id, value) => change(em, async (em) => ((await em.findOneOrFail(Counter, id)).value = value)),
    insert: (em, id, value) => change(em, (em) => em.create(Counter, { id, value })),
    callback: (work, isolation) =>
      orm.em.fork().transactional(work, { isolationLevel: lower(isolation) as never }),
    async byHand(work, isolation) {
      const em = orm.em.fork();
      await em.begin({ isolationLevel: lower(isolation) as never });
      return drive(
        em,
        work,
        () => em.commit(),
        () => em.rollback(),
      );
    },
    savepoint: (em, work) => em.transactional(work),
    close: () => orm.close(),
  };
}

export const clients = {
  TypeORM: (url, database) => typeorm(url, database),
  'TypeORM 0.3': (url, database) => typeorm(url, database, 'typeorm-0.3'),
  Prisma: (url) => prisma(url, false),
  'Prisma after $extends': (url) => prisma(url, true),
  Mongoose: mongoose,
  'the MongoDB driver': mongodb,
  Drizzle: drizzle,
  MikroORM: mikroOrm,
  Sequelize: sequelize,
  Knex: (url, database) => knex(url, database, false),
  'Knex with trx.commit': (url, database) => knex(url, database, true),
  Kysely: (url, database) => kysely(url, database, false),
  'Kysely beside its pool': (url, database) => kysely(url, database, true),
  'a pool': pool,
} satisfies Record<string, (url: string, database: DatabaseName) => Promise<Client>>;

export type ClientName = keyof typeof clients;
