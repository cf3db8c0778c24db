import { Injectable } from '@nestjs/common';
import { Locked } from 'nestjs-redisson';
import {
  type Product,
  ProductRepository,
} from '../shop/product.repository.js';
import { ProductCache } from './product-cache.js';

/**
 * Whoever writes a product's cache entry holds its lock, so the cache
 * follows the database's order.
 */
@Injectable()
export class LockedDoubleWriteService {
  constructor(
    private readonly products: ProductRepository,
    private readonly cache: ProductCache,
  ) {}

  async read(id: number): Promise<Product> {
    return (await this.cache.get(id)) ?? this.fill(id);
  }

  @Locked('product:#{0}')
  async setPrice(id: number, price: number): Promise<Product> {
    const product = await this.products.setPrice(id, price);
    return this.cache.set(product);
  }

  /**
   * Looks again first: whoever held the lock before may have filled the
   * entry.
   */
  @Locked('product:#{0}')
  private async fill(id: number): Promise<Product> {
    return (
      (await this.cache.get(id)) ??
      this.cache.set(await this.products.find(id))
    );
  }
}
