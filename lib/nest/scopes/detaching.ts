import { detached } from '../../transactions/unit-of-work.js';
import type { Method } from '../wrapping.js';

/** The same method, run outside its caller's holds, transaction and request. */
export function detaching(method: Method): Method {
  return function (...args) {
    return detached(() => method.apply(this, args));
  };
}
