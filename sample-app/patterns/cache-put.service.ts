import { Injectable } from '@nestjs/common';
import { Cached, CachePut } from 'nestjs-redisson';
import {
  type Product,
  ProductRepository,
} from '../shop/product.repository.js';

const PRODUCTS = { cache: 'products', ttl: '10m' } as const;

/**
 * Writers of a product take turns, and each caches what it wrote. A hit
 * takes no lock.
 */
@Injectable()
export class CachePutService {
  constructor(private readonly products: ProductRepository) {}

  @Cached('#{0}', PRODUCTS)
  read(id: number): Promise<Product> {
    return this.products.find(id);
  }

  @CachePut('#{0}', PRODUCTS)
  setPrice(id: number, price: number): Promise<Product> {
    return this.products.setPrice(id, price);
  }
}
