import { invalid } from '../core/arguments.js';
import { type Binding, DERIVED_SUFFIXES } from './binding.js';
import { compileTemplate, type KeyUse } from './key-template.js';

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
  readonly binding: Binding;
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
export function reserveSuffix({ prototype }: MethodSite, suffix: string): void {
  const known = (Reflect.getMetadata(DERIVED_SUFFIXES, prototype.constructor) ?? []) as string[];
  Reflect.defineMetadata(DERIVED_SUFFIXES, [...known, suffix], prototype.constructor);
}

/** The name of the instance's own class, so that inherited and declared methods agree; then `suffix`. */
export function deriveKey(site: MethodSite, suffix = ''): MethodKey {
  // Only a class's lock has no suffix. Two classes may share that: it excludes too much, never too little.
  if (suffix !== '') reserveSuffix(site, suffix);
  return {
    label: site.prototype.constructor.name + suffix,
    names: ({ binding, instance }) => {
      const owner = instance.constructor as abstract new () => unknown;
      const name = owner.name + suffix;
      if (suffix !== '') binding.noteDerivedName(owner, name);
      return [name];
    },
  };
}

/** For decorators that take one key. What a function returns is checked by `onlyName`. */
export function compileOneKey<Args extends unknown[]>(key: Key<Args>, site: MethodSite): MethodKey {
  if (Array.isArray(key)) throw invalid('The key', 'one string or a function', key);
  return compileKey(key, site);
}

export function onlyName(key: MethodKey, invocation: Invocation): string {
  const names = key.names(invocation);
  if (names.length !== 1) throw invalid(`The key of ${key.label}`, 'one string', names);
  return names[0]!;
}
