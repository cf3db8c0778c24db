import { Injectable } from '@nestjs/common';
import { Locked } from 'nestjs-redisson';
import {
  type Product,
  ProductRepository,
} from '../shop/product.repository.js';

/**
 * Options for `RedissonModule.forRoot()`. An app that wants this for
 * every lock needs no named client.
 */
export const CRASH_AWARE = {
  name: 'crash-aware',
  crashTimeout: '1s',
} as const;

/**
 * Redis sees a dead holder's sockets close, so a waiter need not sit
 * out the lease.
 */
@Injectable()
export class CrashTimeoutService {
  constructor(private readonly products: ProductRepository) {}

  @Locked('product:#{0}', { waitTime: '4s', client: CRASH_AWARE.name })
  setPrice(id: number, price: number): Promise<Product> {
    return this.products.setPrice(id, price);
  }
}
