import { AsyncLocalStorage } from 'node:async_hooks';
import { Observable } from 'rxjs';
import { detached } from '../../transactions/unit-of-work.js';
import type { Peer } from '../optional-peers.js';
import { sharedByBuilds } from '../../core/shared-by-builds.js';
import { detaching, type Method } from '../wrapping.js';

const WRAPPERS: Record<string, (method: Method) => Method> = {
  connect: detaching,
  send: replyingToCaller,
  emit: replyingToCaller,
  emitBatch: replyingToCaller,
  // Makes each method of a gRPC service.
  createServiceMethod: (create) =>
    function (...args) {
      return replyingToCaller(create.apply(this, args) as Method);
    },
};

const wrapped = sharedByBuilds('client-proxies', () => new WeakSet<object>());

/**
 * A ClientProxy connects at its first use, and Node runs every later reply in that first caller's async
 * context. Other requests would then re-enter its locks, and end their waits when it disconnects.
 * The classes are wrapped, since `@Client()` and `ClientProxyFactory` make clients that are not providers.
 */
export function isolateClientProxies(microservices: Peer): void {
  const base = microservices.ClientProxy!;
  for (const type of Object.values(microservices)) {
    if (type !== base && !(type?.prototype instanceof base)) continue;
    const prototype = type!.prototype as Record<string, Method>;
    if (wrapped.has(prototype)) continue;
    wrapped.add(prototype);
    for (const [name, wrap] of Object.entries(WRAPPERS))
      if (Object.hasOwn(prototype, name)) prototype[name] = wrap(prototype[name]!);
  }
}

/** The request leaves outside any scope, and its replies arrive in the context of whoever subscribed. */
function replyingToCaller(method: Method): Method {
  return function (...args) {
    const replies = detached(() => method.apply(this, args)) as Observable<unknown>;
    return new Observable((subscriber) => {
      const asSubscriber = AsyncLocalStorage.snapshot();
      return detached(() =>
        replies.subscribe({
          next: (reply) => asSubscriber(() => subscriber.next(reply)),
          error: (error: unknown) => asSubscriber(() => subscriber.error(error)),
          complete: () => asSubscriber(() => subscriber.complete()),
        }),
      );
    });
  };
}
