const listenersBySignal = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Calls `listener` on abort, and returns a function that stops listening. One signal is often shared by
 * thousands of waiters, and an EventTarget warns past ten listeners and searches them linearly.
 */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  const listeners = listenersBySignal.get(signal) ?? new Set();
  if (listeners.size === 0) {
    listenersBySignal.set(signal, listeners);
    signal.addEventListener('abort', dispatch);
  }
  listeners.add(listener);
  return () => {
    listeners.delete(listener);
    if (listeners.size === 0) signal.removeEventListener('abort', dispatch);
  };
}

function dispatch(this: AbortSignal): void {
  for (const listener of listenersBySignal.get(this)!) listener();
}
