import { messageOf, quote } from '../../core/errors.js';
import type { Keys } from '../../core/keys.js';
import type { Log } from '../../core/log.js';
import type { Transport } from '../../core/redis/transport.js';
import type { SemaphoreStore } from './semaphore.js';
import {
  addPermits,
  countPermits,
  deleteSemaphore,
  drainPermits,
  setPermits,
  takePermits,
} from './semaphore.lua.js';

const FIRST_RETRY_DELAY = 250;
const MAX_RETRY_DELAY = 5000;

export function redisSemaphore(transport: Transport, keys: Keys, log: Log, name: string): SemaphoreStore {
  const key = keys.main(name);
  const channel = `${keys.prefix}redisson_sc:${keys.javaTag(key)}`;

  /** It is repeated only when Redis shows that it did not run, and then for as long as the client is open. */
  const giveBack = (permits: number, retryDelay = FIRST_RETRY_DELAY): void => {
    if (permits === 0) return;
    const request = transport.submit(addPermits, [key], [permits, channel]);
    const retry = (): void => giveBack(permits, Math.min(2 * retryDelay, MAX_RETRY_DELAY));
    request.onUnrun = () => void setTimeout(retry, retryDelay).unref();
    request.reply.catch((error: Error) =>
      log.warn(
        'give back',
        `Unused permits of ${quote(name)} have not been returned yet. ${messageOf(error)}`,
      ),
    );
  };

  return {
    channel,
    giveBack,
    trySet: async (permits) => (await transport.run(setPermits, [key], [permits, channel])) === 1,
    add: async (permits) => (await transport.run(addPermits, [key], [permits, channel])) === 1,
    count: () => transport.run(countPermits, [key], []),
    delete: async () => (await transport.run(deleteSemaphore, [key], [])) === 1,
    take(permits, call) {
      const request = transport.submit(takePermits, [key], [permits]);
      request.onOrphaned = (left) => left >= 0 && giveBack(permits);
      request.confirmBy = call.confirmBy;
      return request.reply;
    },
    drain() {
      const request = transport.submit(drainPermits, [key], []);
      request.onOrphaned = (taken) => giveBack(taken);
      return request.reply;
    },
  };
}
