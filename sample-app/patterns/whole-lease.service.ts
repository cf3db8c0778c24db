import { Injectable } from '@nestjs/common';
import { Locked } from 'nestjs-redisson';
import {
  type Product,
  ProductRepository,
} from '../shop/product.repository.js';

/**
 * Safe, but slow to recover: a dead holder keeps the lock until its
 * lease ends, 30 s by default.
 */
@Injectable()
export class WholeLeaseService {
  constructor(private readonly products: ProductRepository) {}

  @Locked('product:#{0}', { waitTime: '4s' })
  setPrice(id: number, price: number): Promise<Product> {
    return this.products.setPrice(id, price);
  }
}
