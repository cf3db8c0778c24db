export type RedissonErrorCode =
  | 'LOCK_NOT_ACQUIRED'
  | 'LIMIT_EXCEEDED'
  | 'LOCK_LOST'
  | 'REDIS_UNAVAILABLE'
  | 'CLIENT_CLOSED'
  | 'LOCK_UPGRADE'
  | 'DEADLOCK'
  | 'STALE_SNAPSHOT'
  | 'RESULT_UNAVAILABLE'
  | 'INVALID_ARGUMENT';

const BRAND = Symbol.for('nestjs-redisson.error');
const DETAIL = Symbol('detail');

/** The base of every error that this library raises. Its `message` is safe to show to anyone. */
export abstract class RedissonError extends Error {
  static readonly code?: RedissonErrorCode;
  readonly code: RedissonErrorCode;

  constructor(message: string, options?: { cause?: unknown; detail?: string }) {
    super(message, options);
    this.name = new.target.name;
    this.code = new.target.code!;
    Object.defineProperty(this, BRAND, { value: true });
    // util.inspect prints a property under a symbol. JSON leaves it out, even from a copy of the error.
    if (options?.detail !== undefined && options.detail !== message)
      Reflect.set(this, DETAIL, options.detail);
  }

  /** The message in full, with the names, keys, hosts and pids that only operators may see. */
  get detail(): string {
    return (Reflect.get(this, DETAIL) as string | undefined) ?? this.message;
  }

  /** graphql-js sends this beside the message. */
  get extensions(): { code: RedissonErrorCode; retryAfter?: number } {
    const { code, retryAfter } = this as Partial<LimitExceededError> & RedissonError;
    return retryAfter === undefined ? { code } : { code, retryAfter };
  }

  /** Error formatters assign their own. */
  set extensions(value) {
    Object.defineProperty(this, 'extensions', { value, writable: true, configurable: true });
  }

  /** An app can load both the ESM and the CommonJS build; `instanceof` must hold across them. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    if (Function.prototype[Symbol.hasInstance].call(this, value)) return true;
    if (typeof value !== 'object' || value === null || !(BRAND in value)) return false;
    return (
      this === RedissonError || (Object.hasOwn(this, 'code') && Reflect.get(value, 'code') === this.code)
    );
  }
}

// Loggers such as pino list an error's fields with for...in, which includes inherited ones. JSON does not.
Object.defineProperty(RedissonError.prototype, 'detail', { enumerable: true });

/** The lock stayed busy for the whole `waitTime`. */
export class LockNotAcquiredError extends RedissonError {
  static override readonly code = 'LOCK_NOT_ACQUIRED';
}

/** A semaphore or limiter had no permit in time, or too many callers are waiting. */
export class LimitExceededError extends RedissonError {
  static override readonly code = 'LIMIT_EXCEEDED';

  /** @param retryAfter Milliseconds until the same call could succeed, when that is known. */
  constructor(
    message: string,
    readonly retryAfter?: number,
    options?: { cause?: unknown; detail?: string },
  ) {
    super(message, options);
  }
}

/** The hold ended before its owner released it, so someone else may have entered. */
export class LockLostError extends RedissonError {
  static override readonly code = 'LOCK_LOST';
}

/** Redis did not answer, or refused the command. */
export class RedisUnavailableError extends RedissonError {
  static override readonly code = 'REDIS_UNAVAILABLE';
}

export class ClientClosedError extends RedissonError {
  static override readonly code = 'CLIENT_CLOSED';

  constructor(message = 'The Redisson client is closed or shutting down. Retry on another instance.') {
    super(message);
  }
}

/** A write lock was requested inside a read lock of the same name. */
export class LockUpgradeError extends RedissonError {
  static override readonly code = 'LOCK_UPGRADE';
}

/** This call was chosen to break a cycle of waits (`onDeadlock: 'reject'`). */
export class DeadlockError extends RedissonError {
  static override readonly code = 'DEADLOCK';
}

/** The transaction read before it took the lock, so it cannot see what another holder has committed since. */
export class StaleSnapshotError extends RedissonError {
  static override readonly code = 'STALE_SNAPSHOT';
}

/** Work under `@Once` has already run, and this duplicate cannot be given its result. */
export class ResultUnavailableError extends RedissonError {
  static override readonly code = 'RESULT_UNAVAILABLE';
}

export class InvalidArgumentError extends RedissonError {
  static override readonly code = 'INVALID_ARGUMENT';
}

/** Users' text as it appears in a log or a `detail`: quoted, with control characters escaped. */
export function quote(text: string): string {
  return JSON.stringify(text).replace(
    /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
    (character) => `\\u{${character.codePointAt(0)!.toString(16)}}`,
  );
}

/**
 * Writes an error's `message` and `detail` from one template, as arguments for its constructor. Each string in the
 * template is a user's name or key: the detail quotes it, and the message leaves it out.
 */
export function naming(
  parts: TemplateStringsArray,
  ...values: (string | number)[]
): [string, { detail: string }] {
  const shown = values.map((value) => (typeof value === 'string' ? '' : value));
  const quoted = values.map((value) => (typeof value === 'string' ? quote(value) : value));
  const message = String.raw({ raw: parts }, ...shown).replace(/ (?=[ ,.])/g, '');
  return [message, { detail: String.raw({ raw: parts }, ...quoted) }];
}

/** All that an error says, for a log or a `detail`. It is never safe to put in a `message`. */
export function messageOf(error: unknown): string {
  if (error instanceof RedissonError) return error.detail;
  const message = (error as Partial<Error> | null | undefined)?.message;
  return typeof message === 'string' ? message : String(error);
}
