import { deferred } from '../support/until.js';

export const HOUR = { ttl: '1h' } as const;

/** A loader or a write that runs `first`, and then stalls until the test lets it return that result. */
export function stalled<T>(first: () => T) {
  const started = deferred();
  const gate = deferred();
  return {
    started: started.promise,
    finish: () => gate.resolve(),
    fail: (error: Error) => gate.reject(error),
    run: async () => {
      const result = first();
      started.resolve();
      await gate.promise;
      return result;
    },
  };
}

export function mustNotLoad(): never {
  throw new Error('The loader ran');
}
