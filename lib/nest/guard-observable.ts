import { defer, Observable, type ObservableInput, takeUntil } from 'rxjs';
import { currentHold } from '../core/holds/hold.js';
import { onAbort } from '../core/waiting/abort.js';

/**
 * Guards each subscription until the stream ends or is unsubscribed. The end is passed on only after
 * the guard is released. A stream can be stopped, unlike a promise, so a lost hold stops it.
 */
export function guardObservable(
  start: (proceed: () => Promise<unknown>, signal: AbortSignal) => Promise<unknown>,
  invoke: () => unknown,
): Observable<unknown> {
  return new Observable((subscriber) => {
    const unsubscribed = new AbortController();

    const proceed = async (): Promise<void> => {
      if (subscriber.closed) return;
      const lost = currentHold()?.signal;
      lost?.throwIfAborted();
      const stopped = new Observable<void>((stop) => {
        stop.add(onAbort(unsubscribed.signal, () => stop.next()));
        if (lost) stop.add(onAbort(lost, () => stop.error(lost.reason)));
      });
      await defer(() => invoke() as ObservableInput<unknown>)
        .pipe(takeUntil(stopped))
        .forEach((value) => subscriber.next(value));
    };

    start(proceed, unsubscribed.signal).then(
      () => subscriber.complete(),
      (error: unknown) => subscriber.closed || subscriber.error(error),
    );
    return () => unsubscribed.abort();
  });
}
