import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { CallEvent } from 'nestjs-redisson';
import { deferred } from '../support/until.js';

export interface Blocked<T> {
  result: Promise<T>;
  settled: boolean;
}

/** Starts a call, and resolves once it has had to wait for `name`. Rejects if it ends without waiting. */
export async function blocked<T>(name: string, start: () => Promise<T>): Promise<Blocked<T>> {
  const waiting = deferred();
  const listener = (event: unknown) => {
    if ((event as CallEvent).name.includes(name)) waiting.resolve();
  };
  subscribe('nestjs-redisson:wait', listener);
  const call = { result: start(), settled: false };
  const end = (cause: unknown) => {
    call.settled = true;
    waiting.reject(new Error(`The call for ${name} ended without waiting`, { cause }));
  };
  call.result.then(end, end);
  await waiting.promise.finally(() => unsubscribe('nestjs-redisson:wait', listener));
  return call;
}

/** Resolves to the signal's reason. */
export function aborted(signal: AbortSignal): Promise<unknown> {
  if (signal.aborted) return Promise.resolve(signal.reason);
  return new Promise((resolve) => signal.addEventListener('abort', () => resolve(signal.reason)));
}

/** What the call throws or rejects with. */
export async function failureOf(call: () => unknown): Promise<Error> {
  try {
    await call();
  } catch (error) {
    return error as Error;
  }
  throw new Error(`Expected a failure from ${String(call)}`);
}

/** Stops timers and I/O, as a long garbage collection would. */
export function freezeUntil(time: number): void {
  const cell = new Int32Array(new SharedArrayBuffer(4));
  while (performance.now() < time) Atomics.wait(cell, 0, 0, Math.max(0, time - performance.now()));
}

export function range(length: number): number[] {
  return Array.from({ length }, (_, index) => index);
}
