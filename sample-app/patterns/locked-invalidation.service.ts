import { Injectable } from '@nestjs/common';
import { ReadLocked, WriteLocked } from 'nestjs-redisson';
import {
  type Product,
  ProductRepository,
} from '../shop/product.repository.js';
import { ProductCache } from './product-cache.js';

/**
 * Readers run together, and a writer waits until none is between its
 * load and its fill.
 */
@Injectable()
export class LockedInvalidationService {
  constructor(
    private readonly products: ProductRepository,
    private readonly cache: ProductCache,
  ) {}

  @ReadLocked('product:#{0}')
  async read(id: number): Promise<Product> {
    return (
      (await this.cache.get(id)) ??
      this.cache.set(await this.products.find(id))
    );
  }

  /**
   * Deletes first: no reader can refill meanwhile, and a crash after
   * the commit leaves nothing stale.
   */
  @WriteLocked('product:#{0}')
  async setPrice(id: number, price: number): Promise<Product> {
    await this.cache.delete(id);
    return this.products.setPrice(id, price);
  }
}
