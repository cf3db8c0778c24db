import { checkOptions, type Duration, toLifetime, toTimeLimit } from '../core/arguments.js';
import { DEFAULT_REQUEST_WAIT } from '../options.js';
import { VALUE_OPTIONS, type ValueOptions, Values } from './codec.js';
import { type NearOptions, type NearSettings, toNearSettings } from './near/settings.js';

export interface CacheOptions<T = unknown> extends ValueOptions<T> {
  /** The longest an entry lives. Each gets 90 to 100% of it, so that entries do not expire together. */
  ttl: Duration;
  /** The TTL of `null` and `undefined`; 0 never caches them. Default: `ttl` for null, 0 for undefined. */
  notFoundTtl?: Duration;
  /** How long a writer waits for other writers, and a reader for another's load. Default: the client's, else 60 s. */
  waitTime?: Duration;
  /** Also keep hits in this process's memory. They are never stale: writers wait until the copies are gone. */
  near?: NearOptions;
}

export const CACHE_OPTIONS = ['ttl', 'notFoundTtl', ...VALUE_OPTIONS, 'waitTime', 'near'] as const;

export class CacheSettings<T> {
  readonly values: Values<T>;
  readonly waitTime: number;
  readonly near: NearSettings | undefined;
  private readonly ttl: number;
  private readonly notFoundTtl: number | undefined;

  /** @param writer The method or cache whose values these are. */
  constructor(options: CacheOptions<T>, clientsWaitTime = DEFAULT_REQUEST_WAIT, writer = '') {
    checkOptions(options, CACHE_OPTIONS, "The cache's configuration");
    const { ttl, notFoundTtl, waitTime, near } = options;
    this.values = new Values(options, writer);
    this.ttl = toLifetime(ttl, 'ttl');
    if (notFoundTtl !== undefined) {
      this.notFoundTtl = toTimeLimit(notFoundTtl, 'notFoundTtl') && toLifetime(notFoundTtl, 'notFoundTtl');
    }
    if (near !== undefined) this.near = toNearSettings(near);
    this.waitTime = waitTime === undefined ? clientsWaitTime : toTimeLimit(waitTime, 'waitTime');
  }

  get longestTtl(): number {
    return Math.max(this.ttl, this.notFoundTtl ?? 0);
  }

  /** 0 for a value that is not to be cached. */
  ttlOf(value: T): number {
    const isFound = value !== null && value !== undefined;
    const ttl = isFound ? this.ttl : (this.notFoundTtl ?? (value === null ? this.ttl : 0));
    return Math.ceil(ttl * (1 - Math.random() / 10));
  }
}
