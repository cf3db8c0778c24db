import { CacheEvictService } from '../../patterns/cache-evict.service.js';
import { CachePutService } from '../../patterns/cache-put.service.js';
import { DoubleWriteService } from '../../patterns/double-write.service.js';
import { EvictInTransactionService } from '../../patterns/evict-in-transaction.service.js';
import { EvictInUnitService } from '../../patterns/evict-in-unit.service.js';
import { ExpiryService } from '../../patterns/expiry.service.js';
import { FencedService } from '../../patterns/fenced.service.js';
import { InvalidationService } from '../../patterns/invalidation.service.js';
import { LockInTransactionService } from '../../patterns/lock-in-transaction.service.js';
import { LockInUnitService } from '../../patterns/lock-in-unit.service.js';
import { LockedDoubleWriteService } from '../../patterns/locked-double-write.service.js';
import { LockedInvalidationService } from '../../patterns/locked-invalidation.service.js';
import { UnfencedService } from '../../patterns/unfenced.service.js';
import type { Order } from '../../shop/order.repository.js';
import type { Product } from '../../shop/product.repository.js';

/** What an actor can ask for. Each pattern has some of these. */
export interface Pattern {
  read(id: number): Promise<Product>;
  setPrice(id: number, price: number): Promise<Product>;
  buy(id: number): Promise<Order>;
}

/** By the name of the service's file. */
export const PATTERNS = {
  'double-write': DoubleWriteService,
  invalidation: InvalidationService,
  expiry: ExpiryService,
  'locked-double-write': LockedDoubleWriteService,
  'locked-invalidation': LockedInvalidationService,
  'cache-put': CachePutService,
  'cache-evict': CacheEvictService,
  'evict-in-transaction': EvictInTransactionService,
  'evict-in-unit': EvictInUnitService,
  'lock-in-transaction': LockInTransactionService,
  'lock-in-unit': LockInUnitService,
  unfenced: UnfencedService,
  fenced: FencedService,
};

export type PatternName = keyof typeof PATTERNS;
