import { Injectable } from '@nestjs/common';
import { Cached, CacheEvict } from 'nestjs-redisson';
import { Database, type Executor } from '../shop/database.js';
import {
  type Product,
  ProductRepository,
} from '../shop/product.repository.js';

const PRODUCTS = { cache: 'products', ttl: '10m' } as const;

/**
 * The Kysely client is a provider, so its transactions are followed:
 * the entry stays hidden until the commit, and is then left empty.
 */
@Injectable()
export class EvictInTransactionService {
  constructor(
    private readonly db: Database,
    private readonly products: ProductRepository,
  ) {}

  @Cached('#{0}', PRODUCTS)
  read(id: number): Promise<Product> {
    return this.products.find(id);
  }

  setPrice(id: number, price: number): Promise<Product> {
    return this.db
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
