import type { Cache } from '../../cache/cache.js';
import { CACHE_OPTIONS, type CacheOptions, CacheSettings } from '../../cache/settings.js';
import { CALLER, type CallOptions, HAS_SAME_KEY } from '../../cache/tags.js';
import { checkName } from '../../core/arguments.js';
import { InvalidArgumentError, quote } from '../../core/errors.js';
import { sharedByBuilds } from '../../core/shared-by-builds.js';
import type { ClientBinding } from '../client-binding.js';
import { type ClientOptions, type GuardDecorator, guardMethod, requireParentheses } from '../guard-method.js';
import { outlineOf, type Part } from '../key-template.js';
import {
  compileCallKey,
  compileKey,
  type Invocation,
  type Key,
  type Keys,
  methodOf,
  type MethodSite,
  offsetsOf,
  refuseDuplicateClasses,
} from '../method-key.js';

/** The caches that `@Cached` methods read. */
const readCaches = sharedByBuilds('read-caches', () => new Set<string>());

/** A put or an eviction reaches the entry with the same `cache` and key. Share one constant between them. */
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
    const keyOf = compileCallKey(key, site, 'cache');
    const cacheOf = compileCache(options, site);
    readCaches.add(options.cache ?? 'default');
    refuseDuplicateClasses(key, site, `the cache ${quote(options.cache ?? 'default')}`);
    const tagsOf = compileTags(options, site);
    return (invocation, proceed) => {
      const { name, parts } = keyOf(invocation);
      const method = `${methodOf(site, invocation.instance)}(${typesOf(parts)})`;
      const call: CallOptions = {
        tags: tagsOf(invocation),
        [CALLER]: { method, cuts: offsetsOf(parts) },
        [HAS_SAME_KEY]: () => keyOf(invocation).name === name,
      };
      return cacheOf(invocation.binding).getOrLoad(name, proceed, call);
    };
  });
}

/** Runs the method as the entry's writer, and caches what it returns. */
export function CachePut<Args extends unknown[] = [], T = unknown>(
  key: Key<Args>,
  options: CachedOptions<T> & TagOptions<Args>,
): CacheDecorator<Args> {
  requireParentheses('CachePut', arguments);
  return guardMethod('CachePut', options, TAGGED_OPTIONS, (site) => {
    const keyOf = compileCallKey(key, site, 'cache');
    const cacheOf = compileCache(options, site);
    const tagsOf = compileTags(options, site);
    return (invocation, proceed) => {
      const { name, parts } = keyOf(invocation);
      const call: CallOptions = { tags: tagsOf(invocation), [CALLER]: { cuts: offsetsOf(parts) } };
      return cacheOf(invocation.binding).putAfter(name, proceed, call);
    };
  });
}

/** Runs the method as the writer of one or more entries, and leaves them empty. */
export function CacheEvict<Args extends unknown[] = [], T = unknown>(
  key: Keys<Args>,
  options: Partial<CachedOptions<T>> = {},
): CacheDecorator<Args> {
  requireParentheses('CacheEvict', arguments);
  return guardMethod('CacheEvict', options, TAGGED_OPTIONS, (site) => {
    const methodKey = compileKey(key, site, 'cache');
    refusePatterns(key);
    if ([(options as TagOptions<Args>).tags ?? []].flat().length > 0) {
      throw new InvalidArgumentError(
        'It evicts only its keys, and takes no `tags`. To evict tags, use @CacheEvictTags, alone or beside it.',
      );
    }
    const cacheOf = compileEvictor(options, site);
    return (invocation, proceed) => {
      const cache = cacheOf(invocation.binding);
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
    const methodKey = compileKey(tags, site, 'cache');
    refusePatterns(tags);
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

/** `1` and `'1'` make the same key, and a method may answer them differently. */
function typesOf(parts: readonly Part[] = []): string {
  let types = '';
  for (const { value } of parts) {
    const type = value instanceof Date ? 'date' : value instanceof Uint8Array ? 'bytes' : typeof value;
    types += `${types && ','}${type}`;
  }
  return types;
}

function refusePatterns(keys: Keys<never>): void {
  const pattern = [keys].flat().find((key) => typeof key === 'string' && outlineOf(key).includes('*'));
  if (typeof pattern !== 'string') return;
  throw new InvalidArgumentError(
    `${quote(pattern)} would evict only that exact name: * is no wildcard. To empty many entries, give them the same \`tags\` ` +
      'and use @CacheEvictTags, or else @CacheClear. If the * is meant as text, return it from a key function.',
  );
}

function compileTags<Args extends unknown[]>(
  { tags }: TagOptions<Args>,
  site: MethodSite,
): (invocation: Invocation) => readonly string[] | undefined {
  if (tags === undefined || (Array.isArray(tags) && tags.length === 0)) return () => undefined;
  const methodKey = compileKey(tags, site, 'cache');
  return (invocation) => methodKey.names(invocation);
}

/** Accepts the same options object as `@Cached`, though it uses only `cache`, `client` and `waitTime`. */
function compileEvictor<T>(
  options: Partial<CachedOptions<T>>,
  site: MethodSite,
): (binding: ClientBinding) => Cache {
  // It stores nothing, so any TTL will do.
  return compileCache({ ...options, ttl: options.ttl ?? (() => 0) }, site);
}

function compileCache<T>(
  options: CachedOptions<T> & { tags?: unknown },
  site: MethodSite,
): (binding: ClientBinding) => Cache {
  if (site.declaresObservable)
    throw new InvalidArgumentError('An Observable cannot be cached. Return a Promise.');
  const { cache: name = 'default', client: _client, tags: _tags, ...cacheOptions } = options;
  checkName(name, 'cache');
  new CacheSettings(cacheOptions);
  const isImplicit = options.cache === undefined;
  const caches = new WeakMap<ClientBinding, Cache>();
  return (binding) => {
    let cache = caches.get(binding);
    if (cache === undefined) {
      if (isImplicit) checkDefaultCacheIsRead(site);
      caches.set(binding, (cache = binding.client.openCache(name, cacheOptions as CacheOptions, site.title)));
    }
    return cache;
  };
}

/**
 * A writer that forgets the `cache` option would evict nothing that is read. This runs at the method's first call,
 * when the app's other classes are defined too. A process that reads no cache, such as a worker, cannot tell.
 */
function checkDefaultCacheIsRead(site: MethodSite): void {
  if (readCaches.size === 0 || readCaches.has('default')) return;
  throw new InvalidArgumentError(
    `${site.title} would change the default cache, but every @Cached method reads another, so it was not run. ` +
      "Name the cache in the `cache` option, or write cache: 'default' if this is meant.",
  );
}
