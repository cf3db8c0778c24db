import { Injectable } from '@nestjs/common';
import { currentHold, Locked } from 'nestjs-redisson';
import { type Product, ProductRepository } from '../shop/product.repository.js';

/** Each hold has a greater token than the last, and the UPDATE has `WHERE fencing_token <= :token`. */
@Injectable()
export class FencedService {
  constructor(private readonly products: ProductRepository) {}

  @Locked('product:#{0}', { leaseTime: '2s', fenced: true })
  setPrice(id: number, price: number): Promise<Product> {
    return this.products.setPriceFenced(id, price, currentHold()!.fencingToken!);
  }
}
