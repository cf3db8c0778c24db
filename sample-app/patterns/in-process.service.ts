import { Injectable } from '@nestjs/common';
import {
  type Product,
  ProductRepository,
} from '../shop/product.repository.js';
import { ProductMap } from './product-map.js';

/**
 * Unsafe: each replica has a map of its own, and a writer empties only
 * the one beside it.
 */
@Injectable()
export class InProcessService {
  constructor(
    private readonly products: ProductRepository,
    private readonly copies: ProductMap,
  ) {}

  async read(id: number): Promise<Product> {
    const copy = this.copies.get(id);
    if (copy) return copy;
    const product = await this.products.find(id);
    this.copies.set(id, product);
    return product;
  }

  async setPrice(id: number, price: number): Promise<Product> {
    const product = await this.products.setPrice(id, price);
    this.copies.delete(id);
    return product;
  }
}
