import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { afterEach, beforeEach, jest } from '@jest/globals';
import type { CallEvent } from 'nestjs-redisson';
import { atRest, listenedTo } from '../support/at-rest.js';
import type { Topology } from '../support/topologies.js';
import { until } from '../support/until.js';

interface Watched {
  /** The name whose channel the waiters subscribe to, if they do. */
  name?: string;
  /** How many callers wait through something other than this library. */
  others?: () => number;
}

/**
 * Gives `stillWaiting(...calls)`, which takes every call that waits in the test. It is true once each has been
 * reported as waiting and the clients have nothing left to do, and false if any has ended by then.
 */
export function watchWaits(redis: { topology: Topology }, { name, others = () => 0 }: Watched = {}) {
  const waiting = new Set<number>();
  const began = (event: unknown) => waiting.add((event as CallEvent).id);
  const ended = (event: unknown) => waiting.delete((event as CallEvent).id);
  const listeners = Object.entries({ wait: began, acquired: ended, refused: ended });
  beforeEach(() => {
    waiting.clear();
    for (const [event, listener] of listeners) subscribe(`nestjs-redisson:${event}`, listener);
  });
  afterEach(() => {
    for (const [event, listener] of listeners) unsubscribe(`nestjs-redisson:${event}`, listener);
  });

  return async function stillWaiting(...calls: Promise<unknown>[]): Promise<boolean> {
    let anyEnded = false;
    const end = () => (anyEnded = true);
    Promise.race(calls).then(end, end);
    const allWait = () => waiting.size + others() === calls.length;
    await until(
      async () => {
        if (anyEnded || !allWait()) return anyEnded;
        if (name !== undefined) await listenedTo(redis.topology, name);
        await atRest(redis.topology);
        return anyEnded || allWait();
      },
      { what: `exactly ${calls.length} calls to be waiting` },
    );
    return !anyEnded;
  };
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
