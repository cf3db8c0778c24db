import { quote } from '../../core/errors.js';
import type { Binding } from '../binding.js';
import type { MethodSite } from '../method-key.js';

export type CacheRole = 'reader' | 'writer';

/** For each key template, the `@Cached` methods that name no cache. */
const readers = new Map<string, Set<string>>();

/**
 * A forgotten `cache` option gives wrong values and no error. The returned check looks for its two signs,
 * and is meant for the method's first call, when the app's other classes are defined too.
 */
export function watchDefaultCache(
  role: CacheRole,
  { title }: MethodSite,
  label: string,
): (binding: Binding) => void {
  if (role === 'reader') readers.set(label, (readers.get(label) ?? new Set<string>()).add(title));
  return (binding) => {
    const advice = "Name a cache in the `cache` option, or write cache: 'default' if this is meant.";
    const sharers = [...(readers.get(label) ?? [])];
    if (role === 'reader' && sharers.length > 1) {
      binding.warn(
        `shared entries ${label}`,
        `${sharers.join(' and ')} return each other's results: they cache under ${quote(label)} in the default cache. ${advice}`,
      );
    } else if (readers.size === 0) {
      binding.warn(
        `unread entries ${title}`,
        `${title} changes the default cache, which no @Cached method reads. ${advice}`,
      );
    }
  };
}
