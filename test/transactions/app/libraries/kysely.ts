import { AsyncLocalStorage } from 'node:async_hooks';
import { CompiledQuery, Kysely, PostgresDialect } from 'kysely';
import { unitOfWork } from 'nestjs-redisson';
import pg from 'pg';
import { decoratorOf, type Library, POOL_SIZE, type Setup, type Work } from './library.js';

export function setUp({ url, follow }: Setup): Library {
  const pool = new pg.Pool({ connectionString: url, max: POOL_SIZE });
  const db = new Kysely<object>({ dialect: new PostgresDialect({ pool }) });
  const current = new AsyncLocalStorage<Kysely<object>>();
  const query = async <Row>(sql: string, parameters: unknown[] = []) =>
    (await (current.getStore() ?? db).executeQuery<Row>(CompiledQuery.raw(sql, parameters))).rows;

  async function savepoint(work: Work) {
    await query('SAVEPOINT point');
    try {
      return await work();
    } catch (error) {
      await query('ROLLBACK TO point');
      throw error;
    } finally {
      await query('RELEASE point');
    }
  }

  return {
    imports: [],
    Transactional: decoratorOf(({ propagation, isolation }, work) => {
      if (current.getStore() && propagation !== 'new') return propagation ? savepoint(work) : work();
      const builder = db.transaction().setIsolationLevel(isolation ? 'repeatable read' : 'read committed');
      if (!follow) return builder.execute((trx) => current.run(trx, work));
      return unitOfWork(({ confirm }) =>
        builder.execute(async (trx) => {
          const result = await current.run(trx, work);
          await confirm();
          return result;
        }),
      );
    }),
    query,
  };
}
