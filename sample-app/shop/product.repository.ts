import { Injectable, NotFoundException } from '@nestjs/common';
import { Database, type Executor } from './database.js';

export interface Product {
  id: number;
  name: string;
  price: number;
  stock: number;
}

const COLUMNS = ['id', 'name', 'price', 'stock'] as const;

const notFound = (): Error => new NotFoundException('No such product');

/** A method that takes `db` runs in that transaction, if it is given one. */
@Injectable()
export class ProductRepository {
  constructor(private readonly db: Database) {}

  create(product: Omit<Product, 'id'>): Promise<Product> {
    return this.db.insertInto('products').values(product).returning(COLUMNS).executeTakeFirstOrThrow();
  }

  find(id: number): Promise<Product> {
    return this.select(id, this.db);
  }

  findMany(ids: number[]): Promise<Product[]> {
    return this.db
      .selectFrom('products')
      .select(COLUMNS)
      .where('id', 'in', ids)
      .orderBy('id', 'desc')
      .execute();
  }

  setPrice(id: number, price: number, db: Executor = this.db): Promise<Product> {
    return this.update(id, { price }, db);
  }

  async stockOf(id: number, db: Executor = this.db): Promise<number> {
    return (await this.select(id, db)).stock;
  }

  setStock(id: number, stock: number, db: Executor = this.db): Promise<Product> {
    return this.update(id, { stock }, db);
  }

  private select(id: number, db: Executor): Promise<Product> {
    return db.selectFrom('products').select(COLUMNS).where('id', '=', id).executeTakeFirstOrThrow(notFound);
  }

  private update(id: number, change: Partial<Product>, db: Executor): Promise<Product> {
    return db
      .updateTable('products')
      .set(change)
      .where('id', '=', id)
      .returning(COLUMNS)
      .executeTakeFirstOrThrow(notFound);
  }
}
