import { LimitExceededError, type RedissonError, type RedissonErrorCode } from '../../core/errors.js';

/** Our own messages advise the app's developer. These are for its callers. */
const ANSWERS: Record<RedissonErrorCode, [status: number, message: string]> = {
  LOCK_NOT_ACQUIRED: [409, 'The resource is busy. Try again.'],
  DEADLOCK: [409, 'The request conflicted with another. Try again.'],
  STALE_SNAPSHOT: [409, 'The data changed while the request ran. Try again.'],
  RESULT_UNAVAILABLE: [409, 'The request has already been carried out, and its result is not available.'],
  LIMIT_EXCEEDED: [429, 'Too many requests. Try again later.'],
  LOCK_LOST: [503, 'The request was interrupted, and may have been partly carried out.'],
  REDIS_UNAVAILABLE: [503, 'The service is unavailable for now.'],
  CLIENT_CLOSED: [503, 'The service is shutting down. Try again.'],
  LOCK_UPGRADE: [500, 'Internal server error'],
  INVALID_ARGUMENT: [500, 'Internal server error'],
};

/** All that a caller may learn of an error. `retryAfter` is in milliseconds. */
export interface Answer {
  readonly code: RedissonErrorCode;
  readonly message: string;
  readonly retryAfter?: number;
}

export function answerTo(error: RedissonError): Answer {
  const retryAfter = error instanceof LimitExceededError ? error.retryAfter : undefined;
  return {
    code: error.code,
    message: ANSWERS[error.code][1],
    ...(retryAfter !== undefined && { retryAfter }),
  };
}

export function statusOf(error: RedissonError): number {
  return ANSWERS[error.code][0];
}
