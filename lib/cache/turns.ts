import { addAbortListener } from 'node:events';
import { now, settleWithin } from '../core/clock.js';
import { startCall } from '../core/holds/acquisition.js';
import { Busy, type Call } from '../core/waiting/call.js';
import { MISS, paceDecoding } from './codec.js';
import { is4xxError, isSameFault, staleValues } from './failures.js';
import {
  ALONE,
  type Failure,
  FillWaiter,
  Follow,
  type Result,
  type Step,
  type Waits,
} from './fill-waiter.js';
import { fillFor, type Miss, mustLoadAlone } from './loads.js';
import type { CacheParts } from './lookup.js';
import { FIRST_TAKEOVER } from './store.js';

/** Waits for another's load of a missing entry, or for the turn to run one. */
export async function waitForLoad<T>(cache: CacheParts<T>, miss: Miss): Promise<Step<T> | Failure> {
  const { holds, settings } = cache;
  const { query, report } = miss;
  const newCall = (): Call =>
    Object.assign(startCall(holds.queues, 'lock', query.entry, {}, settings.waitTime), {
      silent: true,
      onWait: report.onWait,
    });
  const waits: Waits = { fills: new Set() };
  /** Slow loads that the reader has stopped waiting for. Their results are still good if they come first. */
  const followed = new Set<Follow>();
  let call = newCall();
  let isOverdue = false;

  while (!mustLoadAlone(cache, query)) {
    const lockable = fillFor(cache, miss, isOverdue ? 'now' : 'when due');
    const waiter = new FillWaiter(call, cache, lockable, query, waits);
    const turn = holds.queues.wait(lockable.queue, waiter);
    for (const slow of followed) void slow.result.then(() => waiter.queue.refuse(waiter, slow));
    const step = await turn;
    if (!(step instanceof Follow)) return step instanceof Busy ? ALONE : step;

    report.onWait?.();
    const patience = FIRST_TAKEOVER * 2 ** followed.size;
    const result = await firstResult(followed.add(step), Math.min(patience, call.waitTime), call);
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

/** Takes the load that ends first out of the set. Undefined after `millis`. As in a wait queue, it ends when the caller has gone. */
async function firstResult(
  followed: Set<Follow>,
  millis: number,
  { callerGone }: Call,
): Promise<Result | undefined> {
  let first: [Follow, Result] | undefined;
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

async function decode<T>(cache: CacheParts<T>, { text }: { text: string }): Promise<Step<T> | undefined> {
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
  waits: Waits,
  failure: Failure,
): Promise<Step<T> | Failure | undefined> {
  const stale = await staleValues(cache, [query], failure.error);
  if (stale !== undefined) return { hit: stale[0]! };
  if (is4xxError(failure.error)) return ALONE;
  if (waits.failure) return isSameFault(waits.failure.error, failure.error) ? failure : ALONE;
  waits.failure = failure;
  return waits.fills.size > 0 ? ALONE : undefined;
}
