import { Injectable } from '@nestjs/common';
import { Cached, CacheEvict } from 'nestjs-redisson';
import { Database } from '../shop/database.js';
import { type Product, ProductRepository } from '../shop/product.repository.js';

const PRODUCTS = { cache: 'products', ttl: '10m' } as const;

/** Unsafe: the eviction is over before the commit, so a reader can cache the old row again. */
@Injectable()
export class EvictInTransactionService {
  constructor(
    private readonly database: Database,
    private readonly products: ProductRepository,
  ) {}

  @Cached('#{0}', PRODUCTS)
  read(id: number): Promise<Product> {
    return this.products.find(id);
  }

  setPrice(id: number, price: number): Promise<Product> {
    return this.database.transaction(() => this.update(id, price));
  }

  @CacheEvict('#{0}', PRODUCTS)
  private update(id: number, price: number): Promise<Product> {
    return this.products.setPrice(id, price);
  }
}
