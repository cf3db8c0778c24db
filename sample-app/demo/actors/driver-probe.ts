import { Injectable, type OnModuleInit } from '@nestjs/common';
import type { CompiledQuery, QueryResult } from 'kysely';
import { SqliteConnection } from '../../shop/sqlite-driver.js';
import { answered, currentActor, record } from './actor.js';

const SETS_PRICE = 'update "products" set "price" = ?';

export class DatabaseDownError extends Error {}

/**
 * Records transactions and changes of price, and injects outages. It wraps the driver, because some
 * patterns write their own query or make their own client, and so cannot be given a probed provider.
 */
@Injectable()
export class DriverProbe implements OnModuleInit {
  onModuleInit(): void {
    const connection = SqliteConnection.prototype;
    // oxlint-disable-next-line typescript/unbound-method -- each is called with its connection
    const { begin, end, executeQuery } = connection;

    connection.begin = function () {
      record('begin');
      begin.call(this);
    };

    connection.end = async function (how) {
      if (how === 'ROLLBACK') return end.call(this, how);
      await currentActor()?.stallIfAsked('before-commit');
      await end.call(this, how);
      record('commit');
    };

    connection.executeQuery = async function <Row>(query: CompiledQuery) {
      if (currentActor()?.isDatabaseDown) {
        record('fail');
        throw new DatabaseDownError('Connection refused');
      }
      const execute = (): Promise<QueryResult<Row>> => (executeQuery<Row>).call(this, query);
      if (!query.sql.startsWith(SETS_PRICE)) return execute();

      const price = query.parameters[0] as number;
      await currentActor()?.stallIfAsked('before-write');
      const result = await execute();
      if (result.numAffectedRows === 0n) record('refuse', { price });
      else await answered('write', { price });
      return result;
    };
  }
}
