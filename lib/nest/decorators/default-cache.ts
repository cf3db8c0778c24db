import { InvalidArgumentError } from '../../core/errors.js';
import { sharedByBuilds } from '../../core/shared-by-builds.js';
import type { MethodSite } from '../method-key.js';

export type CacheRole = 'reader' | 'writer';

/** The caches that `@Cached` methods read. */
const read = sharedByBuilds('read-caches', () => new Set<string>());

/**
 * A writer that forgets the `cache` option would evict nothing that is read. The returned check is meant for the
 * method's first call, when the app's other classes are defined too. A process that reads no cache, such as a
 * worker, cannot tell.
 */
export function watchDefaultCache(role: CacheRole, cache: string | undefined, site: MethodSite): () => void {
  if (role === 'reader') read.add(cache ?? 'default');
  return () => {
    if (cache !== undefined || read.size === 0 || read.has('default')) return;
    throw new InvalidArgumentError(
      `${site.title} would change the default cache, but every @Cached method reads another, so it was not run. ` +
        "Name the cache in the `cache` option, or write cache: 'default' if this is meant.",
    );
  };
}
