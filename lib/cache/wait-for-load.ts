import { addAbortListener } from 'node:events';
import { now, settleWithin } from '../core/clock.js';
import { startCall } from '../core/holds/acquisition.js';
import { Busy, type Call } from '../core/waiting/call.js';
import { MISS, paceDecoding } from './codec.js';
import { is4xxError, isSameError, staleValues } from './failures.js';
import {
  ALONE,
  type Failure,
  FillWaiter,
  Follow,
  type LoadResult,
  type NextStep,
  type WaitHistory,
} from './fill-waiter.js';
import { fillFor, type Miss, mustLoadAlone } from './loads.js';
import type { CacheParts } from './lookup.js';
import { FIRST_TAKEOVER } from './store.js';

/** Waits until another caller has loaded a missing entry, or this one should load it. */
export async function waitForLoad<T>(cache: CacheParts<T>, miss: Miss): Promise<NextStep<T> | Failure> {
  const { holds, settings } = cache;
  const { query, report } = miss;
  const newCall = (): Call =>
    Object.assign(startCall(holds.queues, 'lock', query.entry, {}, settings.waitTime), {
      internal: true,
      onWait: report.onWait,
    });
  const waits: WaitHistory = { fills: new Set() };
  /** Slow loads that the reader has stopped waiting for. Their results are still good if they come first. */
  const followed = new Set<Follow>();
  let call = newCall();
  let isOverdue = false;

  while (!mustLoadAlone(cache, query)) {
    const lockable = fillFor(cache, miss, isOverdue ? 'now' : 'when due');
    const waiter = new FillWaiter(call, cache, lockable, query, waits);
    const waiting = holds.queues.wait(lockable.queue, waiter);
    for (const slow of followed) void slow.result.then(() => waiter.queue.refuse(waiter, slow));
    const step = await waiting;
    if (!(step instanceof Follow)) return step instanceof Busy ? ALONE : step;

    report.onWait?.();
    const timeout = FIRST_TAKEOVER * 2 ** followed.size;
    const result = await firstResult(followed.add(step), Math.min(timeout, call.waitTime), call);
    if (result === 'alone') break;
    if (typeof result === 'object') {
      const next = await ('text' in result
        ? decode(cache, result)
        : afterFailure(cache, miss, waits, result));
      if (next !== undefined) return next;
    }
    if (now() < call.deadline) continue;
    if (result !== undefined || isOverdue) break;
    [call, isOverdue] = [newCall(), true];
  }
  return ALONE;
}

/**
 * The result of the load that ends first, which is removed from the set. Undefined after `millis`. Like a wait in a
 * wait queue, it rejects when the request's client disconnects.
 */
async function firstResult(
  followed: Set<Follow>,
  millis: number,
  { callerGone }: Call,
): Promise<LoadResult | undefined> {
  let first: [Follow, LoadResult] | undefined;
  let listener: Disposable | undefined;
  const ended = new Promise((resolve) => {
    for (const follow of followed) void follow.result.then((result) => resolve((first ??= [follow, result])));
    listener = callerGone && addAbortListener(callerGone, resolve);
  });
  await settleWithin(millis, ended);
  listener?.[Symbol.dispose]();
  if (first === undefined) callerGone?.throwIfAborted();
  else followed.delete(first[0]);
  return first?.[1];
}

async function decode<T>(cache: CacheParts<T>, { text }: { text: string }): Promise<NextStep<T> | undefined> {
  await paceDecoding(text);
  const hit = cache.settings.values.decode(text);
  return hit === MISS ? undefined : { hit };
}

/**
 * One failure may be its caller's own, so the readers share one more load. After that none waits for another:
 * they take the error if it is the same again, and otherwise each runs its own load.
 */
async function afterFailure<T>(
  cache: CacheParts<T>,
  { query }: Miss,
  waits: WaitHistory,
  failure: Failure,
): Promise<NextStep<T> | Failure | undefined> {
  const stale = await staleValues(cache, [query], failure.error);
  if (stale !== undefined) return { hit: stale[0]! };
  if (is4xxError(failure.error)) return ALONE;
  if (waits.failure) return isSameError(waits.failure.error, failure.error) ? failure : ALONE;
  waits.failure = failure;
  return waits.fills.size > 0 ? ALONE : undefined;
}
