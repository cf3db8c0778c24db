import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, beforeEach, jest } from '@jest/globals';

/** Whether none of the calls ends in the next moment. A slow machine can only make this true. */
export async function stillWaiting(...calls: Promise<unknown>[]): Promise<boolean> {
  return Promise.race([Promise.race(calls).then(() => false), sleep(60, true)]);
}

/**
 * Puts off every timer of more than half a second, the waiters' poll among them. In these tests only
 * a message can end a wait, which no bound on elapsed time could show on a busy machine.
 */
export function withoutPolling(): void {
  let restore: () => void;
  beforeEach(() => {
    const real = globalThis.setTimeout;
    const slowed = (run: (...args: unknown[]) => void, delay = 0, ...args: unknown[]) =>
      delay > 500 ? real(run, 3_600_000, ...args).unref() : real(run, delay, ...args);
    const spy = jest.spyOn(globalThis, 'setTimeout').mockImplementation(slowed as typeof setTimeout);
    restore = () => spy.mockRestore();
  });
  afterEach(() => restore());
}

export function repeat<T>(count: number, make: (index: number) => T): T[] {
  return Array.from({ length: count }, (_, index) => make(index));
}
