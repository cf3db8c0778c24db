import { Injectable } from '@nestjs/common';
import { Cached, CacheEvict, unitOfWork } from 'nestjs-redisson';
import { Database } from '../shop/database.js';
import { type Product, ProductRepository } from '../shop/product.repository.js';

const PRODUCTS = { cache: 'products', ttl: '10m' } as const;

/** The unit of work hides the entry until the transaction has ended, and then leaves it empty. */
@Injectable()
export class EvictInUnitService {
  constructor(
    private readonly database: Database,
    private readonly products: ProductRepository,
  ) {}

  @Cached('#{0}', PRODUCTS)
  read(id: number): Promise<Product> {
    return this.products.find(id);
  }

  setPrice(id: number, price: number): Promise<Product> {
    return unitOfWork(() => this.database.transaction(() => this.update(id, price)));
  }

  @CacheEvict('#{0}', PRODUCTS)
  private update(id: number, price: number): Promise<Product> {
    return this.products.setPrice(id, price);
  }
}
