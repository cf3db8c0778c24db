import { invalid } from '../core/arguments.js';
import { quote } from '../core/errors.js';
import type { Class, ClientBinding } from './client-binding.js';
import { compileTemplate, type KeyUse, outlineOf, type Part } from './key-template.js';

/** A template such as `'order:#{0.id}'`, or a function of the method's arguments, with the instance as `this`. */
export type Key<Args extends unknown[]> = string | ((...args: Args) => string);
/** Like `Key`, where several are allowed. */
export type Keys<Args extends unknown[]> =
  string | readonly string[] | ((...args: Args) => string | readonly string[]);

/** A decorated method. */
export interface MethodSite {
  readonly prototype: object;
  readonly name: string;
  /** `Class.method`, for messages. */
  readonly title: string;
  readonly declaresObservable: boolean;
}

export interface Invocation {
  readonly binding: ClientBinding;
  readonly instance: object;
  readonly args: unknown[];
  /** Aborts when the subscriber of an Observable goes away. */
  readonly signal: AbortSignal | undefined;
}

export interface MethodKey {
  /** The same for every call, and so fit for a metric. */
  readonly label: string;
  /** Not validated here: the lock or limiter that receives the names does that. */
  names(invocation: Invocation): readonly string[];
}

/** For decorators that take exactly one name. */
export interface SingleKey {
  readonly label: string;
  name(invocation: Invocation): string;
}

/** Metadata on a class: each `.method` that its decorators append to its name. */
export const DERIVED_SUFFIXES = Symbol.for('nestjs-redisson.derived-suffixes');

/** Whether a decorator's first argument is its options, with the key left out. */
export function isOptions<First>(first: First): first is Exclude<First, Keys<never> | undefined> {
  return typeof first === 'object' && first !== null && !Array.isArray(first);
}

export function compileKey<Args extends unknown[]>(
  key: Keys<Args>,
  site: MethodSite,
  use?: KeyUse,
): MethodKey {
  if (typeof key === 'function')
    return { label: site.title, names: ({ args, instance }) => [key.apply(instance, args as Args)].flat() };
  const templates = [key].flat();
  if (templates.length === 0) throw invalid('The number of keys', 'at least 1', 0);
  const expansions = templates.map((template) => compileTemplate(template, use));
  return {
    label: templates.join(', '),
    names: ({ args, instance }) => expansions.map((expand) => expand(args, instance)),
  };
}

/** Stops the start of an app in which another class of the same name has reserved the same suffix. */
function reserveSuffix({ prototype }: MethodSite, suffix: string): void {
  const known = (Reflect.getMetadata(DERIVED_SUFFIXES, prototype.constructor) ?? []) as string[];
  Reflect.defineMetadata(DERIVED_SUFFIXES, [...known, suffix], prototype.constructor);
}

/** A lock's default key. Two classes of one name may share it: that excludes too much, never too little. */
export function classKey(site: MethodSite): MethodKey {
  return { label: site.prototype.constructor.name, names: ({ instance }) => [instance.constructor.name] };
}

/** `Class.method`, the default key of a limit or a job. */
export function defaultKey(site: MethodSite): SingleKey {
  reserveSuffix(site, `.${site.name}`);
  return {
    label: site.title,
    name({ binding, instance }) {
      const name = methodOf(site, instance);
      binding.noteDerivedName(instance.constructor as Class, name);
      return name;
    },
  };
}

export function compileSingleKey<Args extends unknown[]>(key: Key<Args>, site: MethodSite): SingleKey {
  if (Array.isArray(key)) throw invalid('The key', 'one string or a function', key);
  const methodKey = compileKey(key, site);
  return {
    label: methodKey.label,
    name(invocation) {
      const names = methodKey.names(invocation);
      if (names.length !== 1) throw invalid(`The key of ${methodKey.label}`, 'one string', names);
      return names[0]!;
    },
  };
}

/** A call's key, and what tells it from other calls whose keys have the same text. */
interface CallKey {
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
    const singleKey = compileSingleKey(key, site);
    return (invocation) => ({ name: singleKey.name(invocation), parts: undefined });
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
  let offsets = '';
  for (const { start, end } of parts) offsets += `${offsets && ','}${start}-${end}`;
  return offsets;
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
export function compileLimitKey<Args extends unknown[]>(key: Key<Args>, site: MethodSite): SingleKey {
  const keyOf = compileCallKey(key, site, 'name');
  const isAnonymous =
    typeof key === 'string' && /^(#\{[^{}]*\}|[^\p{L}\p{N}])+$/u.test(key) && key.includes('#{');
  if (isAnonymous) refuseDuplicateClasses(key, site, 'the limits');
  return {
    label: labelOf(key, site),
    name(invocation) {
      const { name, parts = [] } = keyOf(invocation);
      const distinct = isAmbiguous(name, parts) ? `${name}#${offsetsOf(parts)}` : name;
      return isAnonymous ? `${methodOf(site, invocation.instance)}:${distinct}` : distinct;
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
