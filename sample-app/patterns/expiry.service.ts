import { Injectable } from '@nestjs/common';
import {
  type Product,
  ProductRepository,
} from '../shop/product.repository.js';
import { ProductCache } from './product-cache.js';

const TTL_MS = 2_000;

/**
 * Writers ignore the cache, so a reader can get an old value for about
 * one TTL.
 */
@Injectable()
export class ExpiryService {
  constructor(
    private readonly products: ProductRepository,
    private readonly cache: ProductCache,
  ) {}

  async read(id: number): Promise<Product> {
    return (
      (await this.cache.get(id)) ??
      this.cache.set(await this.products.find(id), TTL_MS)
    );
  }

  setPrice(id: number, price: number): Promise<Product> {
    return this.products.setPrice(id, price);
  }
}
