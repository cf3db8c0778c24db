import type { Cache } from '../../cache/cache.js';
import { CACHE_OPTIONS, type CacheOptions, CacheSettings } from '../../cache/settings.js';
import { checkName } from '../../core/arguments.js';
import { InvalidArgumentError } from '../../core/errors.js';
import type { Binding } from '../binding.js';
import { type ClientOptions, type GuardDecorator, guardMethod, requireParentheses } from '../guard-method.js';
import {
  compileKey,
  compileOneKey,
  type Key,
  type Keys,
  type MethodKey,
  type MethodSite,
  onlyName,
} from '../method-key.js';
import { type CacheRole, watchDefaultCache } from './default-cache.js';

/** Decorators with the same `cache` and key address the same entry. Share one constant between them. */
export interface CachedOptions<T = unknown> extends CacheOptions<T>, ClientOptions {
  /** The name that `getCache` takes. Default: `'default'`. */
  cache?: string;
}

const OPTIONS = [...CACHE_OPTIONS, 'cache'];

type CacheDecorator<Args extends unknown[]> = GuardDecorator<Args, PromiseLike<unknown>>;

/** Returns the cached result if there is one, and otherwise runs the method once for all replicas. */
export function Cached<Args extends unknown[] = [], T = unknown>(
  key: Key<Args>,
  options: CachedOptions<T>,
): CacheDecorator<Args> {
  requireParentheses('Cached', arguments);
  return guardMethod('Cached', options, OPTIONS, (site) => {
    const methodKey = compileOneKey(key, site);
    const cacheOf = compileCache('reader', options, site, methodKey);
    return (invocation, proceed) =>
      cacheOf(invocation.binding).getOrLoad(onlyName(methodKey, invocation), proceed);
  });
}

/** Runs the method as the entry's writer, and caches what it returns. */
export function CachePut<Args extends unknown[] = [], T = unknown>(
  key: Key<Args>,
  options: CachedOptions<T>,
): CacheDecorator<Args> {
  requireParentheses('CachePut', arguments);
  return guardMethod('CachePut', options, OPTIONS, (site) => {
    const methodKey = compileOneKey(key, site);
    const cacheOf = compileCache('writer', options, site, methodKey);
    return (invocation, proceed) =>
      cacheOf(invocation.binding).putAfter(onlyName(methodKey, invocation), proceed);
  });
}

/** Runs the method as the writer of one or more entries, and leaves them empty. */
export function CacheEvict<Args extends unknown[] = [], T = unknown>(
  key: Keys<Args>,
  options: Partial<CachedOptions<T>> = {},
): CacheDecorator<Args> {
  requireParentheses('CacheEvict', arguments);
  return guardMethod('CacheEvict', options, OPTIONS, (site) => {
    const methodKey = compileKey(key, site);
    // It stores nothing, so any TTL will do.
    const cacheOf = compileCache('writer', { ...options, ttl: options.ttl ?? 1 }, site, methodKey);
    return (invocation, proceed) => {
      const cache = cacheOf(invocation.binding);
      // Sorted, so that two writers of the same entries cannot wait for each other.
      const keys = [...new Set(methodKey.names(invocation))].sort();
      return keys.reduceRight((write, name) => () => cache.evictAfter(name, write), proceed)();
    };
  });
}

function compileCache<T>(
  role: CacheRole,
  options: CachedOptions<T>,
  site: MethodSite,
  key: MethodKey,
): (binding: Binding) => Cache {
  if (site.declaresObservable)
    throw new InvalidArgumentError('An Observable cannot be cached. Return a Promise.');
  const { cache: name = 'default', client: _, ...cacheOptions } = options;
  checkName(name, 'cache');
  new CacheSettings(cacheOptions);
  const checkUse = options.cache === undefined ? watchDefaultCache(role, site, key) : undefined;
  const caches = new WeakMap<Binding, Cache>();
  return (binding) => {
    let cache = caches.get(binding);
    if (cache === undefined) {
      checkUse?.(binding);
      caches.set(binding, (cache = binding.client.getCache(name, cacheOptions as CacheOptions)));
    }
    return cache;
  };
}
