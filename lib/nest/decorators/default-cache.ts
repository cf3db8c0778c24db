import type { Binding } from '../binding.js';
import type { MethodSite } from '../method-key.js';

export type CacheRole = 'reader' | 'writer';

/** Whether any `@Cached` method names no cache. */
let hasReaders = false;

/**
 * A writer that forgets the `cache` option evicts nothing that is read, and gets no error. The returned check
 * is meant for the method's first call, when the app's other classes are defined too.
 */
export function watchDefaultCache(role: CacheRole, { title }: MethodSite): (binding: Binding) => void {
  hasReaders ||= role === 'reader';
  return (binding) => {
    if (hasReaders) return;
    binding.warn(
      `unread entries ${title}`,
      `${title} changes the default cache, which no @Cached method reads. Name a cache in the \`cache\` option, or write cache: 'default' if this is meant.`,
    );
  };
}
