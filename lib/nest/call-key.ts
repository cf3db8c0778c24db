import { quote } from '../core/errors.js';
import { compileTemplate, type KeyUse, outlineOf, type Part } from './key-template.js';
import {
  compileOneKey,
  type Invocation,
  type Key,
  type MethodKey,
  type MethodSite,
  onlyName,
  reserveSuffix,
} from './method-key.js';

/** A call's key, and what tells it from other calls whose keys have the same text. */
export interface CallKey {
  readonly name: string;
  /** Undefined for a key function, whose text is all that is known. */
  readonly parts: readonly Part[] | undefined;
}

export function compileCallKey<Args extends unknown[]>(
  key: Key<Args>,
  site: MethodSite,
  use: KeyUse,
): (invocation: Invocation) => CallKey {
  if (typeof key !== 'string') {
    const methodKey = compileOneKey(key, site);
    return (invocation) => ({ name: onlyName(methodKey, invocation), parts: undefined });
  }
  const expand = compileTemplate(key, use);
  return ({ args, instance }) => {
    const parts: Part[] = [];
    return { name: expand(args, instance, parts), parts };
  };
}

export function labelOf(key: Key<never>, site: MethodSite): string {
  return typeof key === 'string' ? key : site.title;
}

/** Where the placeholders lie in the key. With the key's text, that gives back the text of each. */
export function offsetsOf(parts: readonly Part[] | undefined): string | undefined {
  if (parts === undefined) return undefined;
  let cuts = '';
  for (const { start, end } of parts) cuts += `${cuts && ','}${start}-${end}`;
  return cuts;
}

/** By the instance's own class, so that two subclasses differ in a method that they inherit. */
export function methodOf(site: MethodSite, instance: object): string {
  return `${instance.constructor.name}.${site.name}`;
}

/**
 * `methodOf` cannot tell two classes of one name apart, so the app does not start if they have the same method and
 * template. Keys that may depend on the instance are not checked. `place` names the cache or records.
 */
export function refuseDuplicateClasses(key: Key<never>, site: MethodSite, place: string): void {
  if (typeof key === 'string' && !key.includes('#{this.'))
    reserveSuffix(site, `.${site.name} (${quote(outlineOf(key))} in ${place})`);
}

/**
 * A limit stores nothing about its caller, so its name alone must tell calls apart. An unambiguous key is used as
 * it is, so that `getRateLimiter` and other methods can share the limit. An ambiguous one gets its placeholders'
 * offsets, and a template with no word of its own, such as `'#{0}'`, gets `Class.method`.
 */
export function compileLimitKey<Args extends unknown[]>(key: Key<Args>, site: MethodSite): MethodKey {
  const keyOf = compileCallKey(key, site, 'name');
  const isAnonymous =
    typeof key === 'string' && /^(#\{[^{}]*\}|[^\p{L}\p{N}])+$/u.test(key) && key.includes('#{');
  if (isAnonymous) refuseDuplicateClasses(key, site, 'the limits');
  return {
    label: labelOf(key, site),
    names(invocation) {
      const { name, parts = [] } = keyOf(invocation);
      const distinct = isAmbiguous(name, parts) ? `${name}#${offsetsOf(parts)}` : name;
      return [isAnonymous ? `${methodOf(site, invocation.instance)}:${distinct}` : distinct];
    },
  };
}

/** Whether other arguments could give the same key: a value contains `:`, `#` or the separator that follows it. */
function isAmbiguous(name: string, parts: readonly Part[]): boolean {
  return parts.some(({ start, end }, index) => {
    const next = parts[index + 1];
    if (/[:#]/.test(name.slice(start, end))) return true;
    return next !== undefined && name.indexOf(name.slice(end, next.start), start) < end;
  });
}
