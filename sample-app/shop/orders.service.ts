import { GoneException, Injectable } from '@nestjs/common';
import { Locked } from 'nestjs-redisson';
import { Database } from './database.js';
import { ProductRepository } from './product.repository.js';

export interface Order {
  id: number;
}

@Injectable()
export class OrdersService {
  constructor(
    private readonly database: Database,
    private readonly products: ProductRepository,
  ) {}

  /** One order at a time for each product, over all replicas. */
  @Locked('stock:#{0}')
  place(productId: number): Promise<Order> {
    return this.placeUnguarded(productId);
  }

  /** Oversells: two calls can both read the same stock before either has written. */
  async placeUnguarded(productId: number): Promise<Order> {
    const { stock } = await this.products.find(productId);
    if (stock === 0) throw new GoneException('Sold out');
    const [order] = await this.database.query<Order>(
      'INSERT INTO orders (product_id) VALUES (?) RETURNING id',
      productId,
    );
    await this.products.setStock(productId, stock - 1);
    return order!;
  }
}
