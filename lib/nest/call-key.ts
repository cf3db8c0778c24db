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
export function cutsOf(parts: readonly Part[] | undefined): string | undefined {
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
 * `methodOf` cannot tell two classes of one name apart, so the app does not start if they have the same method
 * with the same template. A key that may depend on the instance is their own affair.
 *
 * @param place The cache or the records that the key is in.
 */
export function refuseNamesakes(key: Key<never>, site: MethodSite, place: string): void {
  if (typeof key === 'string' && !key.includes('#{this.'))
    reserveSuffix(site, `.${site.name} (${quote(outlineOf(key))} in ${place})`);
}

/**
 * A limit has no entry to keep a mark in, so its name must tell calls apart. It is the plain key wherever that
 * can be read in only one way, since `getRateLimiter` and other methods reach a limit by it. A template with no
 * word of its own, such as `'#{0}'`, names nothing that they could mean to share.
 */
export function compileLimitKey<Args extends unknown[]>(key: Key<Args>, site: MethodSite): MethodKey {
  const keyOf = compileCallKey(key, site, 'name');
  const isAnonymous =
    typeof key === 'string' && /^(#\{[^{}]*\}|[^\p{L}\p{N}])+$/u.test(key) && key.includes('#{');
  if (isAnonymous) refuseNamesakes(key, site, 'the limits');
  return {
    label: labelOf(key, site),
    names(invocation) {
      const { name, parts = [] } = keyOf(invocation);
      const distinct = isAmbiguous(name, parts) ? `${name}#${cutsOf(parts)}` : name;
      return [isAnonymous ? `${methodOf(site, invocation.instance)}:${distinct}` : distinct];
    },
  };
}

/** Whether a placeholder's text has a colon, as another template's might there, or the text that follows it. */
function isAmbiguous(name: string, parts: readonly Part[]): boolean {
  return parts.some(({ start, end }, index) => {
    const next = parts[index + 1];
    if (/[:#]/.test(name.slice(start, end))) return true;
    return next !== undefined && name.indexOf(name.slice(end, next.start), start) < end;
  });
}
