import { AsyncLocalStorage } from 'node:async_hooks';
import type { ServerResponse } from 'node:http';
import { finished } from 'node:stream/promises';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { CallHandler } from '@nestjs/common';
import { isObservable, lastValueFrom, type Observable, type Subscriber } from 'rxjs';
import { ignore } from '../../core/clock.js';
import { keepIdentity, type Method } from '../wrapping.js';
import type { ResponseTap, SentResponse } from './response-tap.js';

/** Thrown so that no response is stored, and a retry runs the handler again. */
export const MAY_RUN_AGAIN = new Error('The request may run again.');

/** How long a handler that has returned may take to answer a caller who has gone. */
const LATE_RESPONSE_TIME = 5000;

const invitesRetry = (status: number): boolean => status >= 500 || status === 409 || status === 429;

/**
 * Runs the handler to its end, even if `subscriber` leaves. Resolves to the response, or to undefined if the
 * work was done and there is none to replay. Rejects with `MAY_RUN_AGAIN` only once the handler has ended.
 */
export async function runHandler(
  next: CallHandler,
  subscriber: Subscriber<unknown>,
  tap: ResponseTap,
  raw: ServerResponse,
): Promise<SentResponse | undefined> {
  let hasEnded = false;
  let isPiped = false;
  raw.once('pipe', () => (isPiped = true));
  const succeeded = lastValueFrom(callHandler(next), { defaultValue: undefined }).then(
    (value: unknown) => {
      hasEnded = true;
      // Given Express's response, a serializer would call its socket's listeners before the held end has left.
      subscriber.next(value === raw ? undefined : value);
      subscriber.complete();
      return true;
    },
    (error: unknown) => {
      hasEnded = true;
      subscriber.error(error);
      return false;
    },
  );
  // An outer interceptor may unsubscribe, as on a time-out. Its response says nothing about the handler's work.
  const abandoned = new Promise<void>((resolve) => subscriber.add(() => hasEnded || resolve()));
  const unanswered = succeeded.then(async () => {
    await finished(raw).catch(ignore);
    if (!raw.writableEnded) await sleep(LATE_RESPONSE_TIME, undefined, { ref: false });
  });

  const sent = await Promise.race([tap.sent, abandoned, unanswered]);
  if (sent && !invitesRetry(sent.status)) return sent.body && sent;
  // A handler with @Res() may be waiting for its response to leave.
  await Promise.race([succeeded, nextTurn()]);
  if (!hasEnded) tap.release();
  // Fastify answers 500 when the caller of a stream has gone.
  const isUnanswered = !sent || (isPiped && raw.destroyed);
  if ((await succeeded) && isUnanswered) return undefined;
  throw MAY_RUN_AGAIN;
}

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
