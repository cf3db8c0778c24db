import { checkObject } from '../../core/arguments.js';
import { InvalidArgumentError } from '../../core/errors.js';
import { type DataSource, followTypeOrm, isDataSource } from '../databases/typeorm.js';

/** What is needed of TypeORM's `DataSource`. */
export interface TypeOrmDataSource {
  readonly manager: object;
  createEntityManager(): object;
}

/**
 * Follows the transactions of a data source that is not a Nest provider, as `RedissonModule` does for one that is.
 * Changes the data source and returns it.
 */
export function followTransactions<Source extends TypeOrmDataSource>(dataSource: Source): Source {
  checkObject(dataSource, 'The argument of followTransactions()');
  if (!isDataSource(dataSource as object as Record<string, unknown>)) {
    throw new InvalidArgumentError(
      "followTransactions() from 'nestjs-redisson/typeorm' takes a DataSource, not its options, a manager or a promise. " +
        "For an adapter of @nestjs-cls/transactional, import it from 'nestjs-redisson/nestjs-cls'.",
    );
  }
  followTypeOrm(dataSource as unknown as DataSource);
  return dataSource;
}
