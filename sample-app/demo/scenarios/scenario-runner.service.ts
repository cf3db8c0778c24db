import { Injectable } from '@nestjs/common';
import { RedissonClient } from 'nestjs-redisson';
import { ProductCache } from '../../patterns/product-cache.js';
import { OrderRepository } from '../../shop/order.repository.js';
import { type Product, ProductRepository } from '../../shop/product.repository.js';
import type { Step } from '../actors/step.js';
import { Replicas } from '../replicas.service.js';
import { Spares } from '../spare/spares.service.js';
import { type Facts, type Judgement, movesOf } from './judgement.js';
import type { Scenario } from './scenario.js';
import { Stage } from './stage.js';

export interface ScenarioResult extends Facts, Judgement {
  productId: number;
  meanwhile: Step[];
}

@Injectable()
export class ScenarioRunner {
  constructor(
    private readonly products: ProductRepository,
    private readonly orders: OrderRepository,
    private readonly plainCache: ProductCache,
    private readonly redisson: RedissonClient,
    private readonly replicas: Replicas,
    private readonly spares: Spares,
  ) {}

  /** Without Redis, caches miss and plain commands hang or fail in their own words. A ping names the cause. */
  async run(scenario: Scenario): Promise<ScenarioResult> {
    await this.redisson.ping();
    return this.stageAndJudge(scenario).finally(() => this.redisson.ping());
  }

  /** Each run has a product of its own, so runs cannot disturb each other. */
  private async stageAndJudge(scenario: Scenario): Promise<ScenarioResult> {
    const { pattern, schedule, judge, stock = 50 } = scenario;
    const { id: productId } = await this.products.create({ name: 'Teapot', price: 10, stock });
    const [A, B] = await this.replicas.both();
    const peek = (): Promise<number | null> => this.cachedPrice(scenario, productId);
    const stage = new Stage(
      { A, B },
      this.spares,
      { pattern, productId },
      async () => (await peek()) !== null,
    );
    await schedule(stage).finally(() => stage.clear());

    const { lanes, meanwhile } = stage;
    const facts: Facts = {
      lanes,
      databasePrice: (await this.products.find(productId)).price,
      cachedPrice: await peek(),
      databaseLoads: movesOf(lanes, 'load').reduce((sum, { times }) => sum + times, 0),
      stock,
      lockedForMs: await this.redisson.getLock(`product:${productId}`).remainTimeToLive(),
      orders: await this.orders.count(productId),
    };
    return { productId, meanwhile, ...facts, ...judge(facts) };
  }

  private async cachedPrice({ cache }: Scenario, id: number): Promise<number | null> {
    const source =
      cache === undefined ? this.plainCache : this.redisson.getCache<Product>(cache, { ttl: '10m' });
    return (await source.get(id))?.price ?? null;
  }
}
