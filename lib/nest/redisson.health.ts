import { Inject, Injectable, Optional } from '@nestjs/common';
import { RedissonClient } from '../client.js';
import { checkName, checkOptions, type Duration, toLifetime } from '../core/arguments.js';
import { settleWithin } from '../core/clock.js';
import { InvalidArgumentError, messageOf, quote } from '../core/errors.js';
import { AppClients } from './app-clients.js';

export type RedissonHealth = { status: 'up' } | { status: 'down'; message: string };

/** A check for @nestjs/terminus, or for a health endpoint of your own. The module provides it. */
@Injectable()
export class RedissonHealthIndicator {
  /** @internal */
  @Optional() @Inject(AppClients) readonly clients: AppClients | undefined;
  readonly #client: RedissonClient | undefined;

  constructor(@Optional() @Inject(RedissonClient) client?: RedissonClient) {
    this.#client = client;
  }

  /** Up if Redis runs a script within `timeout` (default: 1 s). An outage resolves to down. `client` picks a named one. */
  async pingCheck<Key extends string = 'redisson'>(
    key: Key = 'redisson' as Key,
    options: { timeout?: Duration; client?: string } = {},
  ): Promise<Record<Key, RedissonHealth>> {
    checkName(key, 'The key of a health check');
    checkOptions(options, ['timeout', 'client'], 'The options of a health check');
    const timeout = toLifetime(options.timeout ?? '1s', 'timeout');
    const client = this.#pick(options.client);
    let health: RedissonHealth = { status: 'down', message: `Redis did not answer within ${timeout} ms.` };
    const ping = client.ping().then(
      () => (health = { status: 'up' }),
      (error: unknown) => {
        // Health endpoints are often public, and the cause names the server.
        health = { status: 'down', message: 'Redis cannot be used. The log has the cause.' };
        const { log } = RedissonClient.runtimeOf(client);
        log.warn('health', `The health check ${quote(key)} failed. ${messageOf(error)}`, 30_000);
      },
    );
    await settleWithin(timeout, ping);
    return { [key]: health } as Record<Key, RedissonHealth>;
  }

  #pick(name: string | undefined): RedissonClient {
    const client = name === undefined ? this.#client : this.clients?.named(checkName(name, 'client'));
    if (client !== undefined) return client;
    throw new InvalidArgumentError(
      `The app has no Redisson client ${name === undefined ? 'without a name' : `named ${quote(name)}`}. Check the health check's client option.`,
    );
  }
}
