import { Injectable } from '@nestjs/common';
import type { Redis } from 'ioredis';
import { InjectRedis } from 'nestjs-redisson';
import type { Product } from '../shop/product.repository.js';

/**
 * Plain GET, SET and DEL, for the patterns that manage the cache by
 * hand.
 */
@Injectable()
export class ProductCache {
  constructor(@InjectRedis() private readonly redis: Redis) {}

  key(id: number): string {
    return `product-cache:${id}`;
  }

  async get(id: number): Promise<Product | undefined> {
    const json = await this.redis.get(this.key(id));
    return json === null ? undefined : (JSON.parse(json) as Product);
  }

  async set(product: Product, ttlMs = 600_000): Promise<Product> {
    await this.redis.set(
      this.key(product.id),
      JSON.stringify(product),
      'PX',
      ttlMs,
    );
    return product;
  }

  async delete(id: number): Promise<void> {
    await this.redis.del(this.key(id));
  }
}
