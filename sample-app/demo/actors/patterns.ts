import { CacheEvictService } from '../../patterns/cache-evict.service.js';
import { CachePutService } from '../../patterns/cache-put.service.js';
import { CheckoutController } from '../../patterns/checkout.controller.js';
import { CrashTimeoutService } from '../../patterns/crash-timeout.service.js';
import { DoubleWriteService } from '../../patterns/double-write.service.js';
import { EvictUnfollowedService } from '../../patterns/evict-unfollowed.service.js';
import { EvictInTransactionService } from '../../patterns/evict-in-transaction.service.js';
import { ExpiryService } from '../../patterns/expiry.service.js';
import { FencedService } from '../../patterns/fenced.service.js';
import { IdempotentCheckoutController } from '../../patterns/idempotent-checkout.controller.js';
import { FreshOnlyService } from '../../patterns/fresh-only.service.js';
import { InProcessService } from '../../patterns/in-process.service.js';
import { InvalidationService } from '../../patterns/invalidation.service.js';
import { LockUnfollowedService } from '../../patterns/lock-unfollowed.service.js';
import { LockInTransactionService } from '../../patterns/lock-in-transaction.service.js';
import { LockedDoubleWriteService } from '../../patterns/locked-double-write.service.js';
import { LockedInvalidationService } from '../../patterns/locked-invalidation.service.js';
import { NearCacheService } from '../../patterns/near-cache.service.js';
import type { Payment } from '../../patterns/payment.js';
import { SharedLoadService } from '../../patterns/shared-load.service.js';
import { StaleIfErrorService } from '../../patterns/stale-if-error.service.js';
import { StampedeService } from '../../patterns/stampede.service.js';
import { TaggedListService } from '../../patterns/tagged-list.service.js';
import { UnfencedService } from '../../patterns/unfenced.service.js';
import { UntaggedListService } from '../../patterns/untagged-list.service.js';
import { WebhookOnceService } from '../../patterns/webhook-once.service.js';
import { WebhookService } from '../../patterns/webhook.service.js';
import { WholeLeaseService } from '../../patterns/whole-lease.service.js';
import type { Order } from '../../shop/order.repository.js';
import type { Product } from '../../shop/product.repository.js';

/** What an actor can ask for. Each pattern has some of these. */
export interface Pattern {
  read(id: number): Promise<Product>;
  setPrice(id: number, price: number): Promise<unknown>;
  list(ids: number[]): Promise<Product[]>;
  buy(id: number): Promise<Order>;
  onPaid(payment: Payment): Promise<Order>;
}

/** By the name of the service's file. */
export const SERVICES = {
  'double-write': DoubleWriteService,
  invalidation: InvalidationService,
  expiry: ExpiryService,
  'locked-double-write': LockedDoubleWriteService,
  'locked-invalidation': LockedInvalidationService,
  'cache-put': CachePutService,
  'cache-evict': CacheEvictService,
  stampede: StampedeService,
  'shared-load': SharedLoadService,
  'evict-unfollowed': EvictUnfollowedService,
  'evict-in-transaction': EvictInTransactionService,
  'untagged-list': UntaggedListService,
  'tagged-list': TaggedListService,
  'in-process': InProcessService,
  'near-cache': NearCacheService,
  'fresh-only': FreshOnlyService,
  'stale-if-error': StaleIfErrorService,
  'lock-unfollowed': LockUnfollowedService,
  'lock-in-transaction': LockInTransactionService,
  unfenced: UnfencedService,
  fenced: FencedService,
  'whole-lease': WholeLeaseService,
  'crash-timeout': CrashTimeoutService,
  webhook: WebhookService,
  'webhook-once': WebhookOnceService,
};

/** By the name of the controller's file, which is also its route under `/patterns`. */
export const CONTROLLERS = {
  checkout: CheckoutController,
  'idempotent-checkout': IdempotentCheckoutController,
};

export const PATTERNS = { ...SERVICES, ...CONTROLLERS };

export type PatternName = keyof typeof PATTERNS;

export const fileOf = (name: PatternName): string =>
  `patterns/${name}.${name in CONTROLLERS ? 'controller' : 'service'}.ts`;
