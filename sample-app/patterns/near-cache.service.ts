import { Injectable } from '@nestjs/common';
import { Cached, CacheEvict } from 'nestjs-redisson';
import {
  type Product,
  ProductRepository,
} from '../shop/product.repository.js';

const PRODUCTS = {
  cache: 'hot-products',
  ttl: '10m',
  near: { maxEntries: 1_000 },
} as const;

/**
 * Hits come from this process's memory, and a writer waits until every
 * replica has dropped its copy.
 */
@Injectable()
export class NearCacheService {
  constructor(private readonly products: ProductRepository) {}

  @Cached('#{0}', PRODUCTS)
  read(id: number): Promise<Product> {
    return this.products.find(id);
  }

  @CacheEvict('#{0}', PRODUCTS)
  setPrice(id: number, price: number): Promise<Product> {
    return this.products.setPrice(id, price);
  }
}
