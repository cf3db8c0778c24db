import { STATUS_CODES } from 'node:http';
import { type CallHandler, type ExecutionContext, HttpException, type NestInterceptor } from '@nestjs/common';
import type { HttpAdapterHost } from '@nestjs/core';
import { catchError, type Observable, throwError } from 'rxjs';
import { LimitExceededError, RedissonError, type RedissonErrorCode } from '../core/errors.js';
import type { Log } from '../core/log.js';

/** Our own messages name keys and hosts, so callers get these instead. */
const ANSWERS: Record<RedissonErrorCode, [status: number, message: string]> = {
  LOCK_NOT_ACQUIRED: [409, 'The resource is busy. Try again.'],
  DEADLOCK: [409, 'The request conflicted with another. Try again.'],
  LIMIT_EXCEEDED: [429, 'Too many requests. Try again later.'],
  LOCK_LOST: [503, 'The request was interrupted, and may have been partly carried out.'],
  REDIS_UNAVAILABLE: [503, 'The service is unavailable for now.'],
  CLIENT_CLOSED: [503, 'The service is shutting down. Try again.'],
  LOCK_UPGRADE: [500, 'Internal server error'],
  INVALID_ARGUMENT: [500, 'Internal server error'],
};

/** Turns this library's errors into HTTP answers, and leaves every other error and transport alone. */
export class HttpErrorsInterceptor implements NestInterceptor {
  constructor(
    private readonly adapterHost: HttpAdapterHost,
    private readonly log: Log,
    private readonly enabled: boolean,
  ) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    if (!this.enabled || context.getType() !== 'http') return next.handle();
    return next.handle().pipe(catchError((error: unknown) => throwError(() => this.toHttp(error, context))));
  }

  private toHttp(error: unknown, context: ExecutionContext): unknown {
    if (!(error instanceof RedissonError)) return error;
    const { code } = error;
    const [statusCode, message] = ANSWERS[code];
    // Nest logs no HttpException, and these need an operator's attention.
    if (statusCode === 500) this.log.error(error.stack ?? error.message);
    else if (code === 'REDIS_UNAVAILABLE') this.log.warn(code, error.message);

    const { httpAdapter } = this.adapterHost;
    const response: unknown = context.switchToHttp().getResponse();
    if (error instanceof LimitExceededError && !httpAdapter.isHeadersSent(response)) {
      httpAdapter.setHeader(
        response,
        'Retry-After',
        String(Math.max(1, Math.ceil((error.retryAfter ?? 0) / 1000))),
      );
    }
    return new HttpException({ statusCode, error: STATUS_CODES[statusCode], code, message }, statusCode, {
      cause: error,
    });
  }
}
