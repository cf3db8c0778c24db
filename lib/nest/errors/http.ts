import { type ServerResponse, STATUS_CODES } from 'node:http';
import { type ArgumentsHost, HttpException } from '@nestjs/common';
import { RedissonError } from '../../core/errors.js';
import { answerTo, statusOf } from './answers.js';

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
