import { Injectable } from '@nestjs/common';
import { RedissonClient } from 'nestjs-redisson';
import { PRODUCTS } from '../patterns/cache-evict.service.js';
import { ProductCache } from '../patterns/product-cache.js';
import { type Product, ProductRepository } from '../shop/product.repository.js';
import { judge, type Judgement } from './judge.js';
import type { PatternName } from './patterns.js';
import { Replicas } from './replicas.service.js';
import type { Scenario } from './scenarios.js';
import { type Lane, Stage } from './stage.js';

export interface ScenarioResult extends Judgement {
  productId: number;
  lanes: Lane[];
  databasePrice: number;
  cachedPrice: number | null;
}

@Injectable()
export class ScenarioRunner {
  constructor(
    private readonly products: ProductRepository,
    private readonly plainCache: ProductCache,
    private readonly redisson: RedissonClient,
    private readonly replicas: Replicas,
  ) {}

  /** Each run has a product of its own, so runs cannot disturb each other. */
  async run({ pattern, schedule }: Scenario): Promise<ScenarioResult> {
    const { id: productId } = await this.products.create({ name: 'Teapot', price: 10, stock: 50 });
    const [A, B] = await this.replicas.both();
    const stage = new Stage(
      { A, B },
      { pattern, productId },
      async () => !!(await this.peek(pattern, productId)),
    );
    await schedule(stage);

    const { lanes } = stage;
    const databasePrice = (await this.products.find(productId)).price;
    const cachedPrice = (await this.peek(pattern, productId))?.price ?? null;
    return { productId, lanes, databasePrice, cachedPrice, ...judge(lanes, databasePrice, cachedPrice) };
  }

  private peek(pattern: PatternName, id: number): Promise<Product | undefined> {
    return pattern === 'cache-evict' || pattern === 'cache-put'
      ? this.redisson.getCache<Product>(PRODUCTS.cache, { ttl: PRODUCTS.ttl }).get(id)
      : this.plainCache.get(id);
  }
}
