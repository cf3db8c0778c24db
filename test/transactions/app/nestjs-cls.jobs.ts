// nestjs-cls is CommonJS and requires Nest 12, which is ESM. Node can do that, but Jest cannot.
import { ClsPluginTransactional, Propagation, TransactionHost } from '@nestjs-cls/transactional';
import { TransactionalAdapterTypeOrm } from '@nestjs-cls/transactional-adapter-typeorm';
import { Test } from '@nestjs/testing';
import { TypeOrmModule } from '@nestjs/typeorm';
import { ClsModule } from 'nestjs-cls';
import { followTransactions } from 'nestjs-redisson/nestjs-cls';
import { followTransactions as followDataSource } from 'nestjs-redisson/typeorm';
import { DataSource } from 'typeorm';
import type { JobContext } from '../../support/spawn.js';

let host: TransactionHost<TransactionalAdapterTypeOrm>;

async function boot(adapter, ...imports) {
  const plugins = [new ClsPluginTransactional({ adapter, enableTransactionProxy: true })];
  const app = await Test.createTestingModule({
    imports: [...imports, ClsModule.forRoot({ plugins })],
  }).compile();
  await app.init();
  host = app.get(TransactionHost);
  return app;
}

export async function follow(_: JobContext, url: string, followed: ('adapter' | 'data source')[]) {
  const adapter = new TransactionalAdapterTypeOrm({ dataSourceToken: DataSource });
  const database = TypeOrmModule.forRoot({ type: 'postgres', url });
  const app = await boot(followed.includes('adapter') ? followTransactions(adapter) : adapter, database);
  if (followed.includes('data source')) followDataSource(app.get(DataSource));
}

/** What becomes of a lock taken under each propagation, once its call has returned. */
export async function propagations({ client }: JobContext, insideTransaction: boolean) {
  const lock = client.getLock('lock');
  const take = () => lock.withLock(() => {});
  const outcomes: Record<string, string> = {};
  for (const [name, propagation] of Object.entries(Propagation)) {
    const isKept = async () =>
      insideTransaction
        ? host.withTransaction(async () =>
            host.withTransaction(propagation, take).then(() => lock.isLocked()),
          )
        : host.withTransaction(propagation, () => take().then(() => lock.isLocked()));
    outcomes[name] = await isKept().then(
      (kept) => (kept ? 'kept' : 'released'),
      (error) => error.name,
    );
    if (await lock.isLocked()) outcomes[name] = 'left behind';
  }
  return outcomes;
}

export async function loseLockInSavepoint({ client }: JobContext) {
  const lock = client.getLock('lock');
  await host.withTransaction(async () => {
    await host.tx.query('UPDATE counters SET value = 1');
    await host.withTransaction(Propagation.Nested, () => lock.withLock(() => {}));
    await client.redis.del('lock');
  });
}

/** An adapter that leans on everything that a wrapper could break. */
class OwnAdapter {
  readonly connection = { name: 'connection' };
  readonly defaultTxOptions = { level: 'default' };
  readonly #seen: unknown[] = [];

  get seen() {
    return this.#seen;
  }

  onModuleInit() {
    this.#seen.push('init');
  }

  optionsFactory(connection) {
    const seen = this.#seen;
    return {
      getFallbackInstance: () => connection,
      async wrapWithTransaction(options, work, setTx) {
        seen.push(options, this.getFallbackInstance());
        setTx({ name: 'transaction' });
        return work();
      },
    };
  }
}

export async function useOwnAdapter({ client }: JobContext) {
  const lock = client.getLock('lock');
  const adapter = new OwnAdapter();
  await boot(followTransactions(adapter));
  return host.withTransaction(async () => {
    await lock.withLock(() => {});
    return { tx: host.tx, kept: await lock.isLocked(), seen: adapter.seen };
  });
}
