import { TypeOrmModule } from '@nestjs/typeorm';
import { DataSource } from 'typeorm';
import {
  addTransactionalDataSource,
  getDataSourceByName,
  initializeTransactionalContext,
  IsolationLevel,
  Propagation,
  StorageDriver,
  Transactional,
} from 'typeorm-transactional';
import { decoratorOf, type Library, optionsFor, type Setup } from './library.js';

export function setUp({ url }: Setup, driver: keyof typeof StorageDriver): Library {
  initializeTransactionalContext({ storageDriver: StorageDriver[driver] });
  // Its NESTED opens a second connection, as REQUIRES_NEW does. A savepoint needs the transaction's manager.
  const savepoint = decoratorOf((_, work) => getDataSourceByName('default')!.manager.transaction(work));
  const module = TypeOrmModule.forRootAsync({
    useFactory: () => optionsFor(url),
    dataSourceFactory: async (options) => addTransactionalDataSource(new DataSource(options!)),
  });
  return {
    imports: [module],
    Transactional: ({ propagation, isolation } = {}) =>
      propagation === 'savepoint'
        ? savepoint()
        : Transactional({
            propagation: propagation && Propagation.REQUIRES_NEW,
            isolationLevel: isolation && IsolationLevel.REPEATABLE_READ,
          }),
    query: (sql, parameters) => getDataSourceByName('default')!.query(sql, parameters),
  };
}
