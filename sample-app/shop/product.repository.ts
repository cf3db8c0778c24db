import { ConflictException, Injectable, NotFoundException } from '@nestjs/common';
import { Database } from './database.js';

export interface Product {
  id: number;
  name: string;
  price: number;
  stock: number;
}

const COLUMNS = 'id, name, price, stock';

@Injectable()
export class ProductRepository {
  constructor(private readonly database: Database) {}

  create({ name, price, stock }: Omit<Product, 'id'>): Promise<Product> {
    return this.one(
      `INSERT INTO products (name, price, stock) VALUES (?, ?, ?) RETURNING ${COLUMNS}`,
      name,
      price,
      stock,
    );
  }

  find(id: number): Promise<Product> {
    return this.one(`SELECT ${COLUMNS} FROM products WHERE id = ?`, id);
  }

  findMany(ids: number[]): Promise<Product[]> {
    return this.database.query(
      `SELECT ${COLUMNS} FROM products WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id DESC`,
      JSON.stringify(ids),
    );
  }

  setPrice(id: number, price: number): Promise<Product> {
    return this.one(`UPDATE products SET price = ? WHERE id = ? RETURNING ${COLUMNS}`, price, id);
  }

  /** Refuses a token older than the last one that wrote this row. */
  async setPriceFenced(id: number, price: number, fencingToken: number): Promise<Product> {
    const [product] = await this.database.query<Product>(
      `UPDATE products SET price = ?2, fencing_token = ?3 WHERE id = ?1 AND fencing_token <= ?3 RETURNING ${COLUMNS}`,
      id,
      price,
      fencingToken,
    );
    if (!product) throw new ConflictException('A writer with a newer fencing token came first');
    return product;
  }

  async stockOf(id: number): Promise<number> {
    return (await this.one(`SELECT ${COLUMNS} FROM products WHERE id = ?`, id)).stock;
  }

  setStock(id: number, stock: number): Promise<Product> {
    return this.one(`UPDATE products SET stock = ? WHERE id = ? RETURNING ${COLUMNS}`, stock, id);
  }

  private async one(sql: string, ...parameters: (string | number)[]): Promise<Product> {
    const [product] = await this.database.query<Product>(sql, ...parameters);
    if (!product) throw new NotFoundException('No such product');
    return product;
  }
}
