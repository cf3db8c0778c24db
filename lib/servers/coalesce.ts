import { ignore } from '../core/clock.js';

/** Runs `work` one at a time. Each caller gets a run that starts after its call, and shares it with others. */
export function coalesce<Result>(work: () => Promise<Result>): () => Promise<Result> {
  let running: Promise<unknown> = Promise.resolve();
  let next: Promise<Result> | undefined;
  return () => {
    if (next === undefined) {
      next = running.then(() => {
        next = undefined;
        return work();
      });
      running = next.catch(ignore);
    }
    return next;
  };
}
