import { Injectable } from '@nestjs/common';
import { Locked } from 'nestjs-redisson';
import { Database } from '../shop/database.js';
import type { Order } from '../shop/order.repository.js';
import { OrdersService } from '../shop/orders.service.js';

/** Unsafe: the lock is released before the commit, so the next holder reads the old stock. */
@Injectable()
export class LockInTransactionService {
  constructor(
    private readonly database: Database,
    private readonly orders: OrdersService,
  ) {}

  buy(id: number): Promise<Order> {
    return this.database.transaction(() => this.takeOne(id));
  }

  @Locked('stock:#{0}')
  private takeOne(id: number): Promise<Order> {
    return this.orders.placeUnguarded(id);
  }
}
