import { Injectable } from '@nestjs/common';
import { Cached, CacheEvict } from 'nestjs-redisson';
import {
  type Product,
  ProductRepository,
} from '../shop/product.repository.js';

const PRODUCTS = { cache: 'products', ttl: '10m' } as const;

/**
 * A write voids any load in flight, so an overtaken reader stores
 * nothing. A hit takes no lock.
 */
@Injectable()
export class CacheEvictService {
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
