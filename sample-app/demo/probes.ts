// The patterns get these in place of the plain repository and cache. They record each step, and inject the stalls.
import { Injectable, type OnModuleDestroy, type OnModuleInit } from '@nestjs/common';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { ProductCache } from '../patterns/product-cache.js';
import { type Product, ProductRepository } from '../shop/product.repository.js';
import { currentActor, type StepKind } from './actor.js';

function record(kind: StepKind, price?: number): void {
  currentActor()?.record(kind, price);
}

@Injectable()
export class ProbedProductRepository extends ProductRepository {
  override async find(id: number): Promise<Product> {
    const product = await super.find(id);
    record('load', product.price);
    await currentActor()?.stallIfAsked();
    return product;
  }

  override async setPrice(id: number, price: number): Promise<Product> {
    const product = await super.setPrice(id, price);
    record('write', price);
    await currentActor()?.stallIfAsked();
    return product;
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
    record('store', product.price);
    return product;
  }

  override async delete(id: number): Promise<void> {
    await super.delete(id);
    record('delete');
  }
}

/** The library reports its own steps on diagnostics channels, in the async context of the caller. */
@Injectable()
export class LibraryProbe implements OnModuleInit, OnModuleDestroy {
  private readonly listeners = Object.entries({
    'nestjs-redisson:wait': () => record('wait'),
    'nestjs-redisson:acquired': () => record('acquire'),
    'nestjs-redisson:released': () => record('release'),
    'nestjs-redisson:cache-hit': () => record('hit'),
    'nestjs-redisson:cache-miss': () => record('miss'),
  });

  onModuleInit(): void {
    for (const [channel, listener] of this.listeners) subscribe(channel, listener);
  }

  onModuleDestroy(): void {
    for (const [channel, listener] of this.listeners) unsubscribe(channel, listener);
  }
}
