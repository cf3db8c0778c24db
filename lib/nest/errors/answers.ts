import { type ServerResponse, STATUS_CODES } from 'node:http';
import { type ArgumentsHost, HttpException } from '@nestjs/common';
import { LimitExceededError, RedissonError, type RedissonErrorCode } from '../../core/errors.js';

/** The status and message sent to the app's callers. An error's own message is written for the developer. */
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

/**
 * The HTTP answer to one of this library's errors, which is its `cause`. Any other value comes back as it is.
 * Given a filter's `host`, it also sets `Retry-After` for a 429.
 */
export function toHttpException(error: RedissonError, host?: ArgumentsHost): HttpException;
export function toHttpException<T>(error: T, host?: ArgumentsHost): T | HttpException;
export function toHttpException(error: unknown, host?: ArgumentsHost): unknown {
  if (!(error instanceof RedissonError)) return error;
  const { code, message, retryAfter = 0 } = answerTo(error);
  const statusCode = statusOf(error);
  if (code === 'LIMIT_EXCEEDED' && host?.getType() === 'http') {
    // Fastify wraps Node's response, except in middleware.
    const wrapped = host.switchToHttp().getResponse<ServerResponse & { raw?: ServerResponse }>();
    const response = wrapped.raw ?? wrapped;
    if (!response.headersSent)
      response.setHeader('Retry-After', String(Math.max(1, Math.ceil(retryAfter / 1000))));
  }
  return new HttpException({ statusCode, error: STATUS_CODES[statusCode], code, message }, statusCode, {
    cause: error,
  });
}
