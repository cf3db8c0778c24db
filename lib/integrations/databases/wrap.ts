import { InvalidArgumentError } from '../../core/errors.js';
import { sharedByBuilds } from '../../core/shared-by-builds.js';

export type Callback = (...args: unknown[]) => unknown;
/** Calls the method that was there before, with the same arguments unless it is given others. */
export type Original<Result = unknown> = (args?: unknown[]) => Result;

const followed = sharedByBuilds('followed', () => new WeakSet<object>());

/** True the first time that it is asked about an object, so that nothing is wrapped twice. */
export function isNew(target: object): boolean {
  return !followed.has(target) && Boolean(followed.add(target));
}

/** Replaces a method of this one object, and of those that inherit from it. */
export function wrap<Result = unknown>(
  target: object,
  name: string,
  around: (original: Original<Result>, args: unknown[], self: object) => unknown,
): void {
  if (typeof Reflect.get(target, name) !== 'function') {
    throw new InvalidArgumentError(
      `The transactions of a database client cannot be followed: this version of its library has no ${name}(). ` +
        'Set followTransactions: false, and put unitOfWork() around each transaction.',
    );
  }
  const own: unknown = Object.getOwnPropertyDescriptor(target, name)?.value;
  Object.defineProperty(target, name, {
    configurable: true,
    writable: true,
    value(this: object, ...given: unknown[]) {
      // Looked up now, since tracing libraries patch the prototype, perhaps after us.
      const original = (own ?? Reflect.get(Object.getPrototypeOf(target) as object, name)) as Callback;
      return around((args = given) => original.apply(this, args) as Result, given, this);
    },
  });
}

/** Calls `follow` with whatever these methods return, for libraries that derive one immutable object from another. */
export function wrapDerived<Derived extends object>(
  target: object,
  names: readonly string[],
  follow: (derived: Derived, args: unknown[]) => void,
): void {
  for (const name of names.filter((each) => each in target)) {
    wrap<Derived>(target, name, (derive, args) => {
      const derived = derive();
      follow(derived, args);
      return derived;
    });
  }
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function';
}
