import { defer, Observable, type ObservableInput, Subscription } from 'rxjs';
import { currentHold } from '../core/holds/scope.js';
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

    const proceed = (): Promise<void> => {
      const work = new Subscription();
      return new Promise<void>((resolve, reject) => {
        const lost = currentHold()?.signal;
        if (subscriber.closed) return resolve();
        lost?.throwIfAborted();
        if (lost) work.add(onAbort(lost, () => reject(lost.reason as Error)));
        work.add(onAbort(unsubscribed.signal, resolve));
        const source = defer(() => invoke() as ObservableInput<unknown>);
        work.add(
          source.subscribe({ next: (value) => subscriber.next(value), error: reject, complete: resolve }),
        );
      }).finally(() => work.unsubscribe());
    };

    start(proceed, unsubscribed.signal).then(
      () => subscriber.complete(),
      (error: unknown) => subscriber.closed || subscriber.error(error),
    );
    return () => unsubscribed.abort();
  });
}
