import type { DiscoveryService } from '@nestjs/core';
import { sharedByBuilds } from '../../core/shared-by-builds.js';
import { detaching, type Method } from '../wrapping.js';

type Listener = Method & { _origin?: Method };
type ListenerOptions = boolean | { async?: boolean; nextTick?: boolean; promisify?: boolean } | undefined;

/** The EventEmitter2 of @nestjs/event-emitter. */
interface Emitter extends Record<
  'on' | 'prependListener',
  (event: unknown, listener: Listener, options: ListenerOptions) => unknown
> {
  emit: Method;
}

/** The EventBus of @nestjs/cqrs. */
interface EventBus {
  subject$: { next: Method };
}

const wrapped = sharedByBuilds('event-sources', () => new WeakSet<object>());

/**
 * Runs event listeners outside their emitter's holds and transaction. Nobody awaits them, so a listener that re-
 * entered the emitter's lock would run concurrently with it.
 */
export function detachEventListeners(discovery: DiscoveryService): void {
  for (const { instance } of discovery.getProviders()) {
    if (wrapped.has(instance as object)) continue;
    if (has(instance, 'emit', 'emitAsync', 'on', 'prependListener')) detachEmitter(instance as Emitter);
    else if (has(instance, 'subject$', 'publishAll', 'registerSagas')) detachBus(instance as EventBus);
    else continue;
    wrapped.add(instance as object);
  }
}

function has(instance: unknown, ...members: string[]): boolean {
  try {
    return members.every((member) => member in (instance as object));
  } catch {
    // A primitive, or a proxy that works only within a request.
    return false;
  }
}

function detachEmitter(emitter: Emitter): void {
  emitter.emit = detaching(emitter.emit);
  for (const name of ['on', 'prependListener'] as const) {
    const add = emitter[name];
    emitter[name] = function (event, listener, options) {
      if (isAwaited(listener, options)) return add.call(this, event, listener, options);
      // `off()` finds a wrapped listener by its `_origin`.
      const wrapper = Object.assign(detaching(listener), { _origin: listener._origin ?? listener });
      return add.call(this, event, wrapper, options);
    };
  }
}

/** Even `emitAsync()` does not wait for a listener that it defers, as under `@OnEvent(name, { async: true })`. */
function isAwaited(listener: Listener, options: ListenerOptions): boolean {
  const { async, nextTick, promisify } = options === false ? { async: true } : Object(options);
  return !(async || nextTick) || Boolean(promisify ?? listener.constructor.name === 'AsyncFunction');
}

/** Handlers and sagas listen to the subject. A publisher, which may write to an outbox, stays in the transaction. */
function detachBus({ subject$ }: EventBus): void {
  subject$.next = detaching(subject$.next);
}
