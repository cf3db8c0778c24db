import { Injectable, NotFoundException } from '@nestjs/common';
import { Database } from './database.js';

export interface Product {
  id: number;
  name: string;
  price: number;
  stock: number;
}

@Injectable()
export class ProductRepository {
  constructor(private readonly database: Database) {}

  create({ name, price, stock }: Omit<Product, 'id'>): Promise<Product> {
    return this.one(
      'INSERT INTO products (name, price, stock) VALUES (?, ?, ?) RETURNING *',
      name,
      price,
      stock,
    );
  }

  find(id: number): Promise<Product> {
    return this.one('SELECT * FROM products WHERE id = ?', id);
  }

  setPrice(id: number, price: number): Promise<Product> {
    return this.one('UPDATE products SET price = ? WHERE id = ? RETURNING *', price, id);
  }

  setStock(id: number, stock: number): Promise<Product> {
    return this.one('UPDATE products SET stock = ? WHERE id = ? RETURNING *', stock, id);
  }

  private async one(sql: string, ...parameters: (string | number)[]): Promise<Product> {
    const [product] = await this.database.query<Product>(sql, ...parameters);
    if (!product) throw new NotFoundException('No such product');
    return product;
  }
}
