import { Injectable } from '@nestjs/common';
import {
  type Product,
  ProductRepository,
} from '../shop/product.repository.js';
import { ProductCache } from './product-cache.js';

/**
 * Unsafe: until the first load is stored, every reader misses, and each
 * asks the database for the same row.
 */
@Injectable()
export class StampedeService {
  constructor(
    private readonly products: ProductRepository,
    private readonly cache: ProductCache,
  ) {}

  async read(id: number): Promise<Product> {
    const cached = await this.cache.get(id);
    return cached ?? this.cache.set(await this.products.find(id));
  }
}
