import type { Cache } from '../../cache/cache.js';
import { CACHE_OPTIONS, type CacheOptions, CacheSettings } from '../../cache/settings.js';
import type { EntryOptions } from '../../cache/tags.js';
import { checkName } from '../../core/arguments.js';
import { InvalidArgumentError } from '../../core/errors.js';
import type { Binding } from '../binding.js';
import { type ClientOptions, type GuardDecorator, guardMethod, requireParentheses } from '../guard-method.js';
import {
  compileKey,
  compileOneKey,
  type Invocation,
  type Key,
  type Keys,
  type MethodSite,
  onlyName,
} from '../method-key.js';
import { type CacheRole, watchDefaultCache } from './default-cache.js';

/** Decorators with the same `cache` and key address the same entry. Share one constant between them. */
export interface CachedOptions<T = unknown> extends CacheOptions<T>, ClientOptions {
  /** The name that `getCache` takes. Default: `'default'`. */
  cache?: string;
}

interface TagOptions<Args extends unknown[]> {
  /** Templates, or a function of the method's arguments. Evicting one of these tags empties the entry. */
  tags?: Keys<Args>;
}

const OPTIONS = [...CACHE_OPTIONS, 'cache'];
const TAGGED_OPTIONS = [...OPTIONS, 'tags'];

type CacheDecorator<Args extends unknown[]> = GuardDecorator<Args, PromiseLike<unknown>>;

/** Returns the cached result if there is one, and otherwise runs the method once for all replicas. */
export function Cached<Args extends unknown[] = [], T = unknown>(
  key: Key<Args>,
  options: CachedOptions<T> & TagOptions<Args>,
): CacheDecorator<Args> {
  requireParentheses('Cached', arguments);
  return guardMethod('Cached', options, TAGGED_OPTIONS, (site) => {
    const methodKey = compileOneKey(key, site);
    const cacheOf = compileCache('reader', options, site, methodKey.label);
    const tagsOf = compileTags(options, site);
    return (invocation, proceed) =>
      cacheOf(invocation.binding).getOrLoad(onlyName(methodKey, invocation), proceed, tagsOf(invocation));
  });
}

/** Runs the method as the entry's writer, and caches what it returns. */
export function CachePut<Args extends unknown[] = [], T = unknown>(
  key: Key<Args>,
  options: CachedOptions<T> & TagOptions<Args>,
): CacheDecorator<Args> {
  requireParentheses('CachePut', arguments);
  return guardMethod('CachePut', options, TAGGED_OPTIONS, (site) => {
    const methodKey = compileOneKey(key, site);
    const cacheOf = compileCache('writer', options, site, methodKey.label);
    const tagsOf = compileTags(options, site);
    return (invocation, proceed) =>
      cacheOf(invocation.binding).putAfter(onlyName(methodKey, invocation), proceed, tagsOf(invocation));
  });
}

/** Runs the method as the writer of one or more entries, and leaves them empty. */
export function CacheEvict<Args extends unknown[] = [], T = unknown>(
  key: Keys<Args>,
  options: Partial<CachedOptions<T>> = {},
): CacheDecorator<Args> {
  requireParentheses('CacheEvict', arguments);
  return guardMethod('CacheEvict', options, TAGGED_OPTIONS, (site) => {
    const methodKey = compileKey(key, site);
    const cacheOf = compileEvictor(options, site);
    return (invocation, proceed) => {
      const cache = cacheOf(invocation.binding);
      if ('tags' in options) {
        invocation.binding.warn(
          `tags ${site.title}`,
          `@CacheEvict on ${site.title} evicts its keys and ignores \`tags\`. To evict tags, add @CacheEvictTags.`,
        );
      }
      // Sorted, so that two writers of the same entries cannot wait for each other.
      const keys = [...new Set(methodKey.names(invocation))].sort();
      return keys.reduceRight((write, name) => () => cache.evictAfter(name, write), proceed)();
    };
  });
}

/** Hides every entry with one of these tags while the method runs, and leaves them empty. */
export function CacheEvictTags<Args extends unknown[] = [], T = unknown>(
  tags: Keys<Args>,
  options: Partial<CachedOptions<T>> = {},
): CacheDecorator<Args> {
  requireParentheses('CacheEvictTags', arguments);
  return guardMethod('CacheEvictTags', options, TAGGED_OPTIONS, (site) => {
    const methodKey = compileKey(tags, site);
    const cacheOf = compileEvictor(options, site);
    return (invocation, proceed) =>
      cacheOf(invocation.binding).evictTagsAfter(methodKey.names(invocation), proceed);
  });
}

/** Hides every entry of the cache while the method runs, and leaves them empty. */
export function CacheClear<T = unknown>(options: Partial<CachedOptions<T>> = {}): CacheDecorator<[]> {
  requireParentheses('CacheClear', arguments);
  return guardMethod('CacheClear', options, TAGGED_OPTIONS, (site) => {
    const cacheOf = compileEvictor(options, site);
    return ({ binding }, proceed) => cacheOf(binding).clearAfter(proceed);
  });
}

function compileTags<Args extends unknown[]>(
  { tags }: TagOptions<Args>,
  site: MethodSite,
): (invocation: Invocation) => EntryOptions | undefined {
  if (tags === undefined || (Array.isArray(tags) && tags.length === 0)) return () => undefined;
  const methodKey = compileKey(tags, site);
  return (invocation) => ({ tags: methodKey.names(invocation) });
}

/** It takes the readers' constant, though it needs only `cache`, `client` and `waitTime`. */
function compileEvictor<T>(
  options: Partial<CachedOptions<T>>,
  site: MethodSite,
): (binding: Binding) => Cache {
  // It stores nothing, so any TTL will do.
  return compileCache('writer', { ...options, ttl: options.ttl ?? 1 }, site, site.title);
}

function compileCache<T>(
  role: CacheRole,
  options: CachedOptions<T> & { tags?: unknown },
  site: MethodSite,
  label: string,
): (binding: Binding) => Cache {
  if (site.declaresObservable)
    throw new InvalidArgumentError('An Observable cannot be cached. Return a Promise.');
  const { cache: name = 'default', client: _client, tags: _tags, ...cacheOptions } = options;
  checkName(name, 'cache');
  new CacheSettings(cacheOptions);
  const checkUse = options.cache === undefined ? watchDefaultCache(role, site, label) : undefined;
  const caches = new WeakMap<Binding, Cache>();
  return (binding) => {
    let cache = caches.get(binding);
    if (cache === undefined) {
      checkUse?.(binding);
      caches.set(binding, (cache = binding.client.openCache(name, cacheOptions as CacheOptions, site.title)));
    }
    return cache;
  };
}
