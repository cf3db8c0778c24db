import { ClientClosedError, LimitExceededError } from '../errors.js';
import type { Call } from './call.js';

/** Which calls a client still takes, and how many may wait. */
export class Admission {
  waiting = 0;
  /** How many lines have been refused, and so listen for messages. */
  listening = 0;
  /** A poll has found a change that no message announced, and no message has arrived since. */
  missesMessages = false;
  /** Set once the client is shutting down. */
  admits: ((call: Call) => boolean) | undefined;

  constructor(readonly maxWaiters: number) {}

  shutOut(call: Call): ClientClosedError | undefined {
    return this.admits === undefined || this.admits(call) ? undefined : new ClientClosedError();
  }

  overflow(): LimitExceededError {
    return new LimitExceededError(
      `${this.maxWaiters} callers are already waiting in this process. Shed load, shorten waitTime or raise maxWaiters.`,
    );
  }
}
