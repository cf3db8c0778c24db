import { Injectable } from '@nestjs/common';
import { Locked } from 'nestjs-redisson';
import { Database, type Executor } from '../shop/database.js';
import type { Order } from '../shop/order.repository.js';
import { OrdersService } from '../shop/orders.service.js';

const db = new Database();

/**
 * Unsafe: this Kysely client is no provider, so its transactions are
 * not followed, and the lock is released before the commit. The next
 * holder then reads the old stock. Inject the client, or wrap its
 * transaction in `unitOfWork()`.
 */
@Injectable()
export class LockUnfollowedService {
  constructor(private readonly orders: OrdersService) {}

  buy(id: number): Promise<Order> {
    return db.transaction().execute((trx) => this.takeOne(id, trx));
  }

  @Locked('stock:#{0}')
  private takeOne(id: number, trx: Executor): Promise<Order> {
    return this.orders.placeUnguarded(id, trx);
  }
}
