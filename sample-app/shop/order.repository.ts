import { Injectable } from '@nestjs/common';
import { Database } from './database.js';

export interface Order {
  id: number;
}

@Injectable()
export class OrderRepository {
  constructor(private readonly database: Database) {}

  async add(productId: number): Promise<Order> {
    const [order] = await this.database.query<Order>(
      'INSERT INTO orders (product_id) VALUES (?) RETURNING id',
      productId,
    );
    return order!;
  }

  async count(productId: number): Promise<number> {
    return (await this.database.query('SELECT id FROM orders WHERE product_id = ?', productId)).length;
  }
}
