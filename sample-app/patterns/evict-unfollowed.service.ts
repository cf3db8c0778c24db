import { Injectable } from '@nestjs/common';
import { Cached, CacheEvict } from 'nestjs-redisson';
import { Database, type Executor } from '../shop/database.js';
import {
  type Product,
  ProductRepository,
} from '../shop/product.repository.js';

const PRODUCTS = { cache: 'products', ttl: '10m' } as const;

const db = new Database();

/**
 * Unsafe: this Kysely client is no provider, so its transactions are
 * not followed, and the eviction is over before the commit. A reader
 * can then cache the old row again. Inject the client, or wrap its
 * transaction in `unitOfWork()`.
 */
@Injectable()
export class EvictUnfollowedService {
  constructor(private readonly products: ProductRepository) {}

  @Cached('#{0}', PRODUCTS)
  read(id: number): Promise<Product> {
    return this.products.find(id);
  }

  setPrice(id: number, price: number): Promise<Product> {
    return db
      .transaction()
      .execute((trx) => this.update(id, price, trx));
  }

  @CacheEvict('#{0}', PRODUCTS)
  private update(
    id: number,
    price: number,
    trx: Executor,
  ): Promise<Product> {
    return this.products.setPrice(id, price, trx);
  }
}
