import { Injectable } from '@nestjs/common';
import { Cached } from 'nestjs-redisson';
import {
  type Product,
  ProductRepository,
} from '../shop/product.repository.js';

/**
 * Safe, but it goes down with the database: once the entry has
 * expired, every reader gets the database's error.
 */
@Injectable()
export class FreshOnlyService {
  constructor(private readonly products: ProductRepository) {}

  @Cached('#{0}', { cache: 'catalogue', ttl: '1s' })
  read(id: number): Promise<Product> {
    return this.products.find(id);
  }
}
