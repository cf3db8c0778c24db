import { isObservable, Observable } from 'rxjs';
import { ignore } from '../core/clock.js';
import { detached } from '../transactions/unit-of-work.js';

export type Method = (this: unknown, ...args: unknown[]) => unknown;

/** Nest keeps routes, guards and schedules as metadata on the function itself. */
export function keepIdentity(original: Method, wrapper: Method): Method {
  Object.defineProperties(wrapper, { name: { value: original.name }, length: { value: original.length } });
  for (const key of Reflect.getOwnMetadataKeys(original)) {
    Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, original), wrapper);
  }
  return wrapper;
}

export function isObservableType(type: unknown): boolean {
  return type === Observable || (typeof type === 'function' && isObservable(type.prototype));
}

/** A caller who expects an Observable would otherwise learn only that `subscribe` is not a function. */
export function refusingSubscribers(result: Promise<unknown>, refusal: () => Error): Promise<unknown> {
  const value = (): never => {
    result.catch(ignore);
    throw refusal();
  };
  return Object.defineProperties(result, { subscribe: { value }, pipe: { value } });
}

/** The same method, run outside its caller's holds, transaction and request. */
export function detaching(method: Method): Method {
  return function (...args) {
    return detached(() => method.apply(this, args));
  };
}
