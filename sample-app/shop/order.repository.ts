import { Injectable } from '@nestjs/common';
import { z } from 'zod';
import { Database, type Executor } from './database.js';

export const NewOrder = z.strictObject({ productId: z.int().positive() });
export type NewOrder = z.infer<typeof NewOrder>;

export interface Order {
  id: number;
}

@Injectable()
export class OrderRepository {
  constructor(private readonly db: Database) {}

  add(productId: number, db: Executor = this.db): Promise<Order> {
    return db
      .insertInto('orders')
      .values({ product_id: productId })
      .returning('id')
      .executeTakeFirstOrThrow();
  }

  async count(productId: number): Promise<number> {
    return (await this.db.selectFrom('orders').select('id').where('product_id', '=', productId).execute())
      .length;
  }
}
