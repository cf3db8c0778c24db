import { HttpException, HttpStatus, Injectable } from '@nestjs/common';
import { randomUUID } from 'node:crypto';
import { OrderRepository } from '../shop/order.repository.js';
import { ProductRepository } from '../shop/product.repository.js';
import { type Job, type JobName, Jobs } from './jobs.service.js';
import { post } from './post.js';
import { Replicas } from './replicas.service.js';

const ITEMS = 50;
const ORDERS = 200;

export interface FlashSaleResult {
  productId: number;
  locked: boolean;
  items: number;
  orders: number;
  sold: number;
}

const jobName = (locked: boolean): JobName => (locked ? 'locked sale' : 'unguarded sale');

@Injectable()
export class FlashSale {
  constructor(
    private readonly orders: OrderRepository,
    private readonly products: ProductRepository,
    private readonly replicas: Replicas,
    private readonly jobs: Jobs,
  ) {}

  /** Sends all the orders at once, half to each replica, and counts the rows they leave. */
  async run(locked: boolean): Promise<FlashSaleResult> {
    const { id: productId } = await this.products.create({ name: 'Teapot', price: 10, stock: ITEMS });
    const urls = (await this.replicas.both()).map(({ url }) => `${url}/orders${locked ? '' : '/unguarded'}`);

    await this.jobs.run(jobName(locked), String(productId), () =>
      Array.from({ length: ORDERS }, (_, i) => order(urls[i % 2]!, productId)),
    );
    return this.count(productId, locked);
  }

  async current(locked: boolean): Promise<(FlashSaleResult & Job) | undefined> {
    const job = await this.jobs.current(jobName(locked));
    return job && { ...job, ...(await this.count(Number(job.subject), locked)) };
  }

  private async count(productId: number, locked: boolean): Promise<FlashSaleResult> {
    return { productId, locked, items: ITEMS, orders: ORDERS, sold: await this.orders.count(productId) };
  }
}

async function order(url: string, productId: number): Promise<void> {
  try {
    await post(url, { productId }, { headers: { 'idempotency-key': randomUUID() } });
  } catch (error) {
    const isSoldOut = error instanceof HttpException && error.getStatus() === HttpStatus.GONE;
    if (!isSoldOut) throw error;
  }
}
