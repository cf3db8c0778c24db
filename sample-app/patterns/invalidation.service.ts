import { Injectable } from '@nestjs/common';
import {
  type Product,
  ProductRepository,
} from '../shop/product.repository.js';
import { ProductCache } from './product-cache.js';

/**
 * Unsafe: a reader can store the row it loaded after a writer has
 * replaced it.
 */
@Injectable()
export class InvalidationService {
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
    await this.cache.delete(id);
    return product;
  }
}
