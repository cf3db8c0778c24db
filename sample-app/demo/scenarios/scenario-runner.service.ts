import { Injectable } from '@nestjs/common';
import { RedissonClient } from 'nestjs-redisson';
import { ProductCache } from '../../patterns/product-cache.js';
import { OrderRepository } from '../../shop/order.repository.js';
import { type Product, ProductRepository } from '../../shop/product.repository.js';
import type { Step } from '../actors/step.js';
import { post } from '../post.js';
import { Replicas } from '../replicas.service.js';
import { Spares } from '../spare/spares.service.js';
import { type Facts, type Judgement, movesOf } from './judgement.js';
import { judgeOutage, watchForOutage } from './outage-watch.js';
import type { Scenario } from './scenario.js';
import { type Lane, Stage } from './stage.js';

/** An interrupted run has its lanes, as far as it got, and no other facts. */
export interface ScenarioResult extends Partial<Facts>, Judgement {
  productId: number;
  lanes: Lane[];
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

  /** Each run has a product of its own, so runs cannot disturb each other. */
  async run(scenario: Scenario, signal: AbortSignal): Promise<ScenarioResult> {
    const { pattern, stock = 50 } = scenario;
    const [A, B] = await this.replicas.both();
    const { id: productId } = await this.products.create({ name: 'Teapot', price: 10, stock });
    const isCached = async (): Promise<boolean> => (await this.cachedPrice(scenario, productId)) !== null;
    const stage = new Stage({ A, B }, this.spares, { pattern, productId }, signal, isCached);
    const { lanes, meanwhile } = stage;

    // A replica that is still reconnecting after an earlier outage would miss its cache.
    const ready = Promise.all([A, B].map(({ url }) => post(`${url}/demo/actors/ready`)));
    const played = ready.then(() => this.play(scenario, stage, productId, stock));
    const outage = await watchForOutage(played, this.redisson, [A, B]);
    if (outage) return { productId, lanes, meanwhile: [...meanwhile, outage], ...judgeOutage(outage) };

    const facts = await played;
    return { productId, meanwhile, ...facts, ...scenario.judge(facts) };
  }

  private async play(scenario: Scenario, stage: Stage, productId: number, stock: number): Promise<Facts> {
    await scenario.schedule(stage).finally(() => stage.clear());
    return {
      lanes: stage.lanes,
      databasePrice: (await this.products.find(productId)).price,
      cachedPrice: await this.cachedPrice(scenario, productId),
      databaseLoads: movesOf(stage.lanes, 'load').reduce((sum, { times }) => sum + times, 0),
      stock,
      lockedForMs: await this.redisson.getLock(`product:${productId}`).remainTimeToLive(),
      orders: await this.orders.count(productId),
    };
  }

  private async cachedPrice({ cache }: Scenario, id: number): Promise<number | null> {
    const source =
      cache === undefined ? this.plainCache : this.redisson.getCache<Product>(cache, { ttl: '10m' });
    return (await source.get(id))?.price ?? null;
  }
}
