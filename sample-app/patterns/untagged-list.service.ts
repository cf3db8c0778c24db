import { Injectable } from '@nestjs/common';
import { Cached, CacheEvict } from 'nestjs-redisson';
import {
  type Product,
  ProductRepository,
} from '../shop/product.repository.js';

const PRODUCTS = { cache: 'products', ttl: '10m' } as const;

/**
 * Unsafe: the writer evicts the product's own entry, and cannot know
 * which lists show it.
 */
@Injectable()
export class UntaggedListService {
  constructor(private readonly products: ProductRepository) {}

  @Cached((ids: number[]) => `list:${ids.join()}`, PRODUCTS)
  list(ids: number[]): Promise<Product[]> {
    return this.products.findMany(ids);
  }

  @CacheEvict('#{0}', PRODUCTS)
  setPrice(id: number, price: number): Promise<Product> {
    return this.products.setPrice(id, price);
  }
}
