import { GoneException, Injectable } from '@nestjs/common';
import { Locked } from 'nestjs-redisson';
import type { Executor } from './database.js';
import { type Order, OrderRepository } from './order.repository.js';
import { ProductRepository } from './product.repository.js';

@Injectable()
export class OrdersService {
  constructor(
    private readonly orders: OrderRepository,
    private readonly products: ProductRepository,
  ) {}

  /** One order at a time for each product, over all replicas. */
  @Locked('stock:#{0}')
  place(productId: number): Promise<Order> {
    return this.placeUnguarded(productId);
  }

  /** Oversells: two calls can both read the same stock before either has written. */
  async placeUnguarded(productId: number, trx?: Executor): Promise<Order> {
    const stock = await this.products.stockOf(productId, trx);
    if (stock === 0) throw new GoneException('Sold out');
    const order = await this.orders.add(productId, trx);
    await this.products.setStock(productId, stock - 1, trx);
    return order;
  }
}
