import { HttpStatus, Injectable } from '@nestjs/common';
import { Database } from '../shop/database.js';
import { ProductRepository } from '../shop/product.repository.js';
import { post, PostError } from './post.js';
import { Replicas } from './replicas.service.js';

const ITEMS = 50;
const ORDERS = 200;

export interface FlashSaleResult {
  productId: number;
  items: number;
  orders: number;
  sold: number;
}

@Injectable()
export class FlashSale {
  constructor(
    private readonly database: Database,
    private readonly products: ProductRepository,
    private readonly replicas: Replicas,
  ) {}

  /** Sends all the orders at once, half to each replica, and counts the rows they leave. */
  async run(locked: boolean): Promise<FlashSaleResult> {
    const { id: productId } = await this.products.create({ name: 'Teapot', price: 10, stock: ITEMS });
    const urls = (await this.replicas.both()).map(({ url }) => `${url}/orders${locked ? '' : '/unguarded'}`);

    await Promise.all(
      Array.from({ length: ORDERS }, (_, i) => post(urls[i % 2]!, { productId }).catch(ignoreSoldOut)),
    );

    const sold = await this.database.query('SELECT id FROM orders WHERE product_id = ?', productId);
    return { productId, items: ITEMS, orders: ORDERS, sold: sold.length };
  }
}

function ignoreSoldOut(error: unknown): void {
  if (!(error instanceof PostError && error.status === HttpStatus.GONE)) throw error;
}
