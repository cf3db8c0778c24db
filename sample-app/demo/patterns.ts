import { CacheEvictService } from '../patterns/cache-evict.service.js';
import { CachePutService } from '../patterns/cache-put.service.js';
import { DoubleWriteService } from '../patterns/double-write.service.js';
import { ExpiryService } from '../patterns/expiry.service.js';
import { InvalidationService } from '../patterns/invalidation.service.js';
import { LockedDoubleWriteService } from '../patterns/locked-double-write.service.js';
import { LockedInvalidationService } from '../patterns/locked-invalidation.service.js';
import type { Product } from '../shop/product.repository.js';

export interface Pattern {
  read(id: number): Promise<Product>;
  setPrice(id: number, price: number): Promise<Product>;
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
};

export type PatternName = keyof typeof PATTERNS;
