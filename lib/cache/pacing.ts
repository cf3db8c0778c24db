import { setImmediate as nextTurn } from 'node:timers/promises';

const LARGE = 32 * 1024;

let lastTurn = Promise.resolve();

/**
 * Await it before decoding. Each reader decodes a copy of its own, and a thousand who share one large reply
 * would block the event loop for seconds, renewals included. So large texts get one turn of it each.
 */
export function turnFor(text: string | null): Promise<void> | undefined {
  return text === null || text.length < LARGE ? undefined : (lastTurn = lastTurn.then(() => nextTurn()));
}
