import { Inject, Injectable } from '@nestjs/common';
import { RedissonClient } from '../client.js';
import { checkName, checkOptions, type Duration, toLifetime } from '../core/arguments.js';
import { settleWithin } from '../core/clock.js';
import { messageOf } from '../core/errors.js';

export type RedissonHealth = { status: 'up' } | { status: 'down'; message: string };

/** A check for @nestjs/terminus, or for a health endpoint of your own. The module provides it. */
@Injectable()
export class RedissonHealthIndicator {
  readonly #client: RedissonClient;

  constructor(@Inject(RedissonClient) client: RedissonClient) {
    this.#client = client;
  }

  /** Up if Redis runs a script within `timeout` (default: 1 s). An outage resolves to down. */
  async pingCheck<Key extends string = 'redisson'>(
    key: Key = 'redisson' as Key,
    options: { timeout?: Duration } = {},
  ): Promise<Record<Key, RedissonHealth>> {
    checkName(key, 'The key of a health check');
    checkOptions(options, ['timeout'], 'The options of a health check');
    const timeout = toLifetime(options.timeout ?? '1s', 'timeout');
    let health: RedissonHealth = { status: 'down', message: `Redis did not answer within ${timeout} ms.` };
    const ping = this.#client.ping().then(
      () => (health = { status: 'up' }),
      (error: unknown) => {
        // Health endpoints are often public, and the cause names the server.
        health = { status: 'down', message: 'Redis cannot be used. The log has the cause.' };
        const { log } = RedissonClient.runtimeOf(this.#client);
        log.warn('health', `The health check failed. ${messageOf(error)}`, 30_000);
      },
    );
    await settleWithin(timeout, ping);
    return { [key]: health } as Record<Key, RedissonHealth>;
  }
}
