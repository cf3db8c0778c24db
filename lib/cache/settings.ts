import { checkOptions, type Duration, invalid, toLifetime, toTimeLimit } from '../core/arguments.js';
import { InvalidArgumentError, messageOf } from '../core/errors.js';
import { DEFAULT_REQUEST_WAIT } from '../options.js';
import { VALUE_OPTIONS, type ValueOptions, Values } from './codec.js';
import type { Metadata } from './entry.js';
import { type NearOptions, type NearSettings, toNearSettings } from './near/settings.js';

/** A method's type, so that options for one type of value fit where those for `unknown` do. */
type TtlFunction<T> = { ttlOf(value: T): Duration }['ttlOf'];

export interface CacheOptions<T = unknown> extends ValueOptions<T> {
  /**
   * The longest an entry is fresh. Each gets 90 to 100% of it, so that entries do not expire together.
   * A function gets the value, and may return 0 to leave it uncached.
   */
  ttl: Duration | TtlFunction<T>;
  /** The TTL of `null` and `undefined`; 0 never caches them. Default: `ttl` for null, 0 for undefined. */
  notFoundTtl?: Duration;
  /** Entries of another version, or of none, are misses. Evictions reach every version. */
  version?: string | number;
  /** An expired entry is served this much longer while its loader fails. An evicted one never is. */
  staleIfError?: Duration;
  /** A hit this close to expiry starts one load, on one replica, in the background. */
  refreshAhead?: Duration;
  /** How long a writer waits for other writers, and a reader for another's load. Default: the client's, else 60 s. */
  waitTime?: Duration;
  /** Also keep hits in this process's memory. They are never stale: writers wait until the copies are gone. */
  near?: NearOptions;
}

export const CACHE_OPTIONS = [
  'ttl',
  'notFoundTtl',
  'version',
  'staleIfError',
  'refreshAhead',
  ...VALUE_OPTIONS,
  'waitTime',
  'near',
] as const;

/** Stands in for the result of a `ttl` function, where it is needed before the load. */
const LIKELY_TTL = 3_600_000;
const MAX_VERSION_LENGTH = 200;

export class CacheSettings<T = unknown> {
  readonly values: Values<T>;
  readonly waitTime: number;
  readonly near: NearSettings | undefined;
  readonly version: string | undefined;
  readonly staleIfError: number | undefined;
  /** Whether reads need to know how long an entry has left. */
  readonly isTimed: boolean;
  /** How long Redis keeps an entry at most, unless a `ttl` function asks for more. */
  readonly expectedLife: number;
  private readonly ttl: number | TtlFunction<T>;
  private readonly notFoundTtl: number | undefined;
  private readonly refreshAhead: number;

  /** @param writer The method or cache whose values these are. */
  constructor(options: CacheOptions<T>, clientsWaitTime = DEFAULT_REQUEST_WAIT, writer = '') {
    checkOptions(options, CACHE_OPTIONS, "The cache's configuration");
    const { ttl, notFoundTtl, version, staleIfError = 0, refreshAhead = 0, waitTime, near } = options;
    this.values = new Values(options, writer);
    this.ttl = typeof ttl === 'function' ? ttl : toLifetime(ttl, 'ttl');
    if (notFoundTtl !== undefined) this.notFoundTtl = toLifetimeOrNone(notFoundTtl, 'notFoundTtl');
    if (version !== undefined) this.version = toVersion(version);
    this.staleIfError = toLifetimeOrNone(staleIfError, 'staleIfError') || undefined;
    this.refreshAhead = toLifetimeOrNone(refreshAhead, 'refreshAhead');
    if (typeof this.ttl === 'number' && this.refreshAhead >= this.ttl)
      throw invalid('refreshAhead', 'shorter than ttl', refreshAhead);
    this.isTimed = this.staleIfError !== undefined || this.refreshAhead > 0;
    const longest = Math.max(typeof this.ttl === 'number' ? this.ttl : LIKELY_TTL, this.notFoundTtl ?? 0);
    this.expectedLife = longest + (this.staleIfError ?? 0);
    if (near !== undefined) this.near = toNearSettings(near);
    this.waitTime = waitTime === undefined ? clientsWaitTime : toTimeLimit(waitTime, 'waitTime');
  }

  /**
   * 0 for a value that is not to be cached.
   *
   * @param subject Opens an error's detail, as in `The value for the cache key "a"`.
   */
  ttlOf(value: T, subject: string): number {
    const notFoundTtl = value === undefined ? (this.notFoundTtl ?? 0) : value === null && this.notFoundTtl;
    const ttl = typeof notFoundTtl === 'number' ? notFoundTtl : this.ttl;
    const millis = typeof ttl === 'number' ? ttl : askTtl(ttl, value, subject);
    return Math.ceil(millis * (1 - Math.random() / 10));
  }

  /** How long before its expiry an entry is refreshed. If `refreshAhead` would make it due at once, half its TTL. */
  refreshTimeOf({ ttl = 0 }: Metadata): number {
    return this.refreshAhead < ttl ? this.refreshAhead : ttl / 2;
  }
}

function toLifetimeOrNone(value: unknown, what: string): number {
  return toTimeLimit(value, what) && toLifetime(value, what);
}

function toVersion(version: unknown): string {
  const text = typeof version === 'string' || Number.isFinite(version) ? String(version).trim() : '';
  if (text !== '' && text.length <= MAX_VERSION_LENGTH) return text;
  throw invalid('version', `a number, or text of 1 to ${MAX_VERSION_LENGTH} characters`, version);
}

function askTtl<T>(ttlOf: TtlFunction<T>, value: T, subject: string): number {
  let answer: unknown;
  try {
    answer = ttlOf(value);
  } catch (cause) {
    throw new InvalidArgumentError('The value cannot be stored, because the `ttl` function threw.', {
      cause,
      detail: `${subject} cannot be stored, because the \`ttl\` function threw: ${messageOf(cause)}`,
    });
  }
  if (answer instanceof Promise) {
    // Nobody else will hear of its rejection.
    answer.catch(() => {});
    throw new InvalidArgumentError('The `ttl` function must return a duration, not a promise.');
  }
  return toLifetimeOrNone(answer, 'The result of the `ttl` function');
}
