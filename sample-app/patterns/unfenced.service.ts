import { Injectable } from '@nestjs/common';
import { Locked } from 'nestjs-redisson';
import { type Product, ProductRepository } from '../shop/product.repository.js';

/** Unsafe: a holder that freezes past its lease still writes, and hears of the loss only afterwards. */
@Injectable()
export class UnfencedService {
  constructor(private readonly products: ProductRepository) {}

  @Locked('product:#{0}', { leaseTime: '2s' })
  setPrice(id: number, price: number): Promise<Product> {
    return this.products.setPrice(id, price);
  }
}
