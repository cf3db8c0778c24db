// The patterns get these in place of the plain classes. They record each step, and inject the stalls.
import { Injectable } from '@nestjs/common';
import { ProductCache } from '../../patterns/product-cache.js';
import { ProductMap } from '../../patterns/product-map.js';
import type { Executor } from '../../shop/database.js';
import { type Order, OrderRepository } from '../../shop/order.repository.js';
import { type Product, ProductRepository } from '../../shop/product.repository.js';
import { answered, record } from './actor.js';
import { IN_MEMORY } from './step.js';

@Injectable()
export class ProbedProductRepository extends ProductRepository {
  override async find(id: number): Promise<Product> {
    const product = await super.find(id);
    await answered('load', { price: product.price });
    return product;
  }

  override async findMany(ids: number[]): Promise<Product[]> {
    const products = await super.findMany(ids);
    await answered('load', { price: products[0]?.price, note: 'list' });
    return products;
  }

  override async stockOf(id: number, db?: Executor): Promise<number> {
    const stock = await super.stockOf(id, db);
    await answered('count', { note: String(stock) });
    return stock;
  }

  override async setStock(id: number, stock: number, db?: Executor): Promise<Product> {
    const product = await super.setStock(id, stock, db);
    await answered('take', { note: String(stock) });
    return product;
  }
}

@Injectable()
export class ProbedOrderRepository extends OrderRepository {
  override async add(productId: number, db?: Executor): Promise<Order> {
    const order = await super.add(productId, db);
    await answered('order', { note: String(order.id) });
    return order;
  }
}

@Injectable()
export class ProbedProductCache extends ProductCache {
  override async get(id: number): Promise<Product | undefined> {
    const product = await super.get(id);
    record(product ? 'hit' : 'miss');
    return product;
  }

  override async set(product: Product, ttlMs?: number): Promise<Product> {
    await super.set(product, ttlMs);
    record('store', { price: product.price, note: ttlMs ? `for\u00a0${ttlMs / 1000}\u00a0s` : undefined });
    return product;
  }

  override async delete(id: number): Promise<void> {
    await super.delete(id);
    record('delete');
  }
}

@Injectable()
export class ProbedProductMap extends ProductMap {
  override get(id: number): Product | undefined {
    record(this.has(id) ? 'hit' : 'miss', { note: IN_MEMORY });
    return super.get(id);
  }

  override set(id: number, product: Product): this {
    record('store', { price: product.price, note: IN_MEMORY });
    return super.set(id, product);
  }

  override delete(id: number): boolean {
    record('delete', { note: 'its own copy' });
    return super.delete(id);
  }
}
