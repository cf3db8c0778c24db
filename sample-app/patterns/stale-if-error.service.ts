import { Injectable } from '@nestjs/common';
import { Cached } from 'nestjs-redisson';
import {
  type Product,
  ProductRepository,
} from '../shop/product.repository.js';

/**
 * While the method fails, an expired entry is served for up to an hour
 * more. An entry that a write has evicted is never served.
 */
@Injectable()
export class StaleIfErrorService {
  constructor(private readonly products: ProductRepository) {}

  @Cached('#{0}', { cache: 'catalogue', ttl: '1s', staleIfError: '1h' })
  read(id: number): Promise<Product> {
    return this.products.find(id);
  }
}
