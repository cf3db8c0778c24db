import { AsyncLocalStorage } from 'node:async_hooks';
import type { CallHandler } from '@nestjs/common';
import { isObservable, lastValueFrom, type Observable } from 'rxjs';
import { keepIdentity, type Method } from '../wrapping.js';

/** True from the interceptor to the handler. Other callers of the method get what it returns. */
const isRouted = new AsyncLocalStorage<boolean>();
const wrappers = new WeakSet<Method>();

export function callHandler(next: CallHandler): Observable<unknown> {
  return isRouted.run(true, () => next.handle());
}

/**
 * Nest 12 makes no response for a caller who has gone if the handler returned an Observable, so there would
 * be none to replay. Under `callHandler`, the wrapper returns a promise of the last value instead.
 */
export function awaitingObservables(method: Method): Method {
  if (wrappers.has(method)) return method;
  const wrapper = keepIdentity(method, function (...args) {
    if (!isRouted.getStore()) return method.apply(this, args);
    return isRouted.run(false, async () => {
      const result: unknown = await method.apply(this, args);
      return isObservable(result) ? lastValueFrom(result, { defaultValue: undefined }) : result;
    });
  });
  wrappers.add(wrapper);
  return wrapper;
}
