import { Injectable } from '@nestjs/common';
import {
  type Product,
  ProductRepository,
} from '../shop/product.repository.js';
import { ProductCache } from './product-cache.js';

/**
 * Unsafe: two writers can reach the database in one order and the cache
 * in the other.
 */
@Injectable()
export class DoubleWriteService {
  constructor(
    private readonly products: ProductRepository,
    private readonly cache: ProductCache,
  ) {}

  async read(id: number): Promise<Product> {
    return (
      (await this.cache.get(id)) ??
      this.cache.set(await this.products.find(id))
    );
  }

  async setPrice(id: number, price: number): Promise<Product> {
    const product = await this.products.setPrice(id, price);
    return this.cache.set(product);
  }
}
