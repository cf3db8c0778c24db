import { messageOf, quote } from '../../core/errors.js';
import type { Keys } from '../../core/keys.js';
import type { Log } from '../../core/log.js';
import type { Transport } from '../../core/redis/transport.js';
import type { Call } from '../../core/waiting/call.js';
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

export class RedisSemaphore implements SemaphoreStore {
  readonly channel: string;
  private readonly key: string;

  constructor(
    private readonly transport: Transport,
    keys: Keys,
    private readonly log: Log,
    private readonly name: string,
  ) {
    this.key = keys.main(name);
    this.channel = `${keys.prefix}redisson_sc:${keys.javaTag(this.key)}`;
  }

  async trySet(permits: number): Promise<boolean> {
    return (await this.transport.run(setPermits, [this.key], [permits, this.channel])) === 1;
  }

  take(permits: number, call: Call): Promise<number> {
    const request = this.transport.submit(takePermits, [this.key], [permits]);
    request.onOrphaned = (left) => left >= 0 && this.giveBack(permits);
    request.confirmBy = call.confirmBy;
    return request.reply;
  }

  async add(permits: number): Promise<boolean> {
    return (await this.transport.run(addPermits, [this.key], [permits, this.channel])) === 1;
  }

  /** It is repeated only when Redis shows that it did not run, and then for as long as the client is open. */
  giveBack(permits: number, retryDelay = FIRST_RETRY_DELAY): void {
    if (permits === 0) return;
    const request = this.transport.submit(addPermits, [this.key], [permits, this.channel]);
    const retry = (): void => this.giveBack(permits, Math.min(2 * retryDelay, MAX_RETRY_DELAY));
    request.onUnrun = () => void setTimeout(retry, retryDelay).unref();
    request.reply.catch((error: Error) =>
      this.log.warn(
        'give back',
        `Unused permits of ${quote(this.name)} have not been returned yet. ${messageOf(error)}`,
      ),
    );
  }

  drain(): Promise<number> {
    const request = this.transport.submit(drainPermits, [this.key], []);
    request.onOrphaned = (taken) => this.giveBack(taken);
    return request.reply;
  }

  count(): Promise<number> {
    return this.transport.run(countPermits, [this.key], []);
  }

  async delete(): Promise<boolean> {
    return (await this.transport.run(deleteSemaphore, [this.key], [])) === 1;
  }
}
