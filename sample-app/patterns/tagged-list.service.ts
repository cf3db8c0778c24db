import { Injectable } from '@nestjs/common';
import { Cached, CacheEvictTags } from 'nestjs-redisson';
import {
  type Product,
  ProductRepository,
} from '../shop/product.repository.js';

const PRODUCTS = { cache: 'products', ttl: '10m' } as const;

/**
 * A list has a tag for each of its products, so one eviction empties
 * every list that shows it.
 */
@Injectable()
export class TaggedListService {
  constructor(private readonly products: ProductRepository) {}

  @Cached((ids: number[]) => `list:${ids.join()}`, {
    ...PRODUCTS,
    tags: (ids: number[]) => ids.map((id) => `product:${id}`),
  })
  list(ids: number[]): Promise<Product[]> {
    return this.products.findMany(ids);
  }

  @CacheEvictTags('product:#{0}', PRODUCTS)
  setPrice(id: number, price: number): Promise<Product> {
    return this.products.setPrice(id, price);
  }
}
