import {
  ClsPluginTransactional,
  Propagation,
  Transactional,
  TransactionHost,
} from '@nestjs-cls/transactional';
import { TransactionalAdapterTypeOrm } from '@nestjs-cls/transactional-adapter-typeorm';
import { TypeOrmModule } from '@nestjs/typeorm';
import { ClsModule } from 'nestjs-cls';
import { DataSource } from 'typeorm';
import { type Library, optionsFor, type Setup } from './library.js';

export function setUp({ url }: Setup): Library {
  const adapter = new TransactionalAdapterTypeOrm({ dataSourceToken: DataSource });
  const plugin = new ClsPluginTransactional({ adapter });
  const { Nested, Required, RequiresNew } = Propagation;
  return {
    imports: [TypeOrmModule.forRoot(optionsFor(url)), ClsModule.forRoot({ plugins: [plugin] })],
    Transactional: ({ propagation, isolation } = {}) =>
      Transactional<TransactionalAdapterTypeOrm>(
        propagation ? { new: RequiresNew, savepoint: Nested }[propagation] : Required,
        isolation ? { isolationLevel: isolation } : {},
      ),
    query: (sql, parameters) =>
      TransactionHost.getInstance<TransactionalAdapterTypeOrm>().tx.query(sql, parameters),
  };
}
