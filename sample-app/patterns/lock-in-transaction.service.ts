import { Injectable } from '@nestjs/common';
import { Locked } from 'nestjs-redisson';
import { Database, type Executor } from '../shop/database.js';
import type { Order } from '../shop/order.repository.js';
import { OrdersService } from '../shop/orders.service.js';

/**
 * The Kysely client is a provider, so its transactions are followed: a
 * lock taken in one is kept until it has ended.
 */
@Injectable()
export class LockInTransactionService {
  constructor(
    private readonly db: Database,
    private readonly orders: OrdersService,
  ) {}

  buy(id: number): Promise<Order> {
    return this.db
      .transaction()
      .execute((trx) => this.takeOne(id, trx));
  }

  @Locked('stock:#{0}')
  private takeOne(id: number, trx: Executor): Promise<Order> {
    return this.orders.placeUnguarded(id, trx);
  }
}
