import { createHash } from 'node:crypto';
import type { ThrottlerStorage } from '@nestjs/throttler';
import type { RedissonClient } from '../../client.js';
import { checkOptions, invalid, toFlag, toLifetime, toTimeLimit } from '../../core/arguments.js';
import { InvalidArgumentError, RedisUnavailableError } from '../../core/errors.js';
import type { HitReply } from '../../primitives/throttle.js';

export interface RedissonThrottlerStorageOptions {
  /** Let requests through unlimited while Redis is unavailable. Default: false. */
  failOpen?: boolean;
}

/** A longer key, which a `generateKey` may build from a header, is stored as its digest. */
const MAX_KEY_LENGTH = 256;
const FOR_EVER = toLifetime('100y', 'for ever');

/** Gives @nestjs/throttler one count over all replicas. It answers as the package's own storage does. */
export class RedissonThrottlerStorage implements ThrottlerStorage {
  readonly #client: RedissonClient;
  readonly #failOpen: boolean;

  constructor(client: RedissonClient, options: RedissonThrottlerStorageOptions = {}) {
    // The value is not shown: other storages take a URL here, password included.
    if (typeof client?.throttle !== 'function')
      throw new InvalidArgumentError(
        'RedissonThrottlerStorage needs a RedissonClient. Inject one in ThrottlerModule.forRootAsync().',
      );
    checkOptions(options, ['failOpen'], "The throttler storage's configuration");
    this.#client = client;
    this.#failOpen = toFlag(options.failOpen ?? false, 'failOpen');
  }

  async increment(
    key: string,
    ttl: number,
    limit: number,
    blockDuration: number,
    throttlerName: string,
  ): ReturnType<ThrottlerStorage['increment']> {
    if (typeof key !== 'string') throw invalid("The throttler's key", 'a string', key);
    if (!(limit >= 0)) throw invalid("The throttler's limit", 'a number that is not negative', limit);
    const rule = {
      limit: Math.min(Math.floor(limit), Number.MAX_SAFE_INTEGER),
      ttl: Math.min(toTimeLimit(ttl, "The throttler's ttl"), FOR_EVER),
      blockDuration: blockDuration < 0 ? 0 : Math.min(toTimeLimit(blockDuration, 'blockDuration'), FOR_EVER),
    };
    const shortKey = key.length > MAX_KEY_LENGTH ? createHash('sha256').update(key).digest('hex') : key;
    let reply: HitReply;
    try {
      reply = await this.#client.throttle(`${encodeURIComponent(throttlerName)}:${shortKey}`, rule);
    } catch (error) {
      if (!this.#failOpen || !(error instanceof RedisUnavailableError)) throw error;
      this.#client.log.warn('throttler', `Requests are not throttled for now. ${error.detail}`, 10_000);
      reply = [0, rule.ttl, -1];
    }
    const [totalHits, resetIn, blockedFor] = reply;
    return {
      totalHits,
      timeToExpire: Math.ceil(resetIn / 1000),
      isBlocked: blockedFor >= 0,
      timeToBlockExpire: Math.ceil(Math.max(0, blockedFor) / 1000),
    };
  }
}
