import { Injectable } from '@nestjs/common';
import { Cached } from 'nestjs-redisson';
import {
  type Product,
  ProductRepository,
} from '../shop/product.repository.js';

/**
 * The first reader to miss takes a lease in Redis, and only that reader
 * runs the method. The others, on every replica, wait for the value
 * that it stores. So 200 misses make one load.
 */
@Injectable()
export class SharedLoadService {
  constructor(private readonly products: ProductRepository) {}

  @Cached('#{0}', { cache: 'products', ttl: '10m' })
  read(id: number): Promise<Product> {
    return this.products.find(id);
  }
}
