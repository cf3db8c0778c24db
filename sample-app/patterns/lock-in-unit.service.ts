import { Injectable } from '@nestjs/common';
import { Locked, unitOfWork } from 'nestjs-redisson';
import { Database } from '../shop/database.js';
import type { Order } from '../shop/order.repository.js';
import { OrdersService } from '../shop/orders.service.js';

/** The unit of work keeps every lock taken inside it until the transaction has ended. */
@Injectable()
export class LockInUnitService {
  constructor(
    private readonly database: Database,
    private readonly orders: OrdersService,
  ) {}

  buy(id: number): Promise<Order> {
    return unitOfWork(() => this.database.transaction(() => this.takeOne(id)));
  }

  @Locked('stock:#{0}')
  private takeOne(id: number): Promise<Order> {
    return this.orders.placeUnguarded(id);
  }
}
