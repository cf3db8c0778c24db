import { inspect } from 'node:util';
import {
  type ArgumentsHost,
  type CallHandler,
  Catch,
  type ExceptionFilter,
  type ExecutionContext,
  type HttpException,
  type NestInterceptor,
} from '@nestjs/common';
import { BaseExceptionFilter, type HttpAdapterHost } from '@nestjs/core';
import { catchError, type Observable, throwError } from 'rxjs';
import { RedissonError } from '../../core/errors.js';
import type { AppClients } from '../app-clients.js';
import { toHttpException } from './answers.js';

/**
 * As an interceptor, it maps a handler's error before the app's filters see it. Guards and middleware run
 * before any interceptor, so as a filter it answers for them, where no filter of the app does.
 */
@Catch(RedissonError)
export class HttpErrors implements NestInterceptor, ExceptionFilter {
  constructor(
    private readonly clients: AppClients,
    private readonly adapterHost: HttpAdapterHost,
  ) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    if (context.getType() !== 'http') return next.handle();
    return next.handle().pipe(catchError((error: unknown) => throwError(() => this.map(error, context))));
  }

  /** Outside HTTP, returning nothing leaves the error to the transport's default filter. */
  catch(error: RedissonError, host: ArgumentsHost): void {
    if (host.getType() !== 'http') return;
    new BaseExceptionFilter(this.adapterHost.httpAdapter).catch(this.map(error, host), host);
  }

  private map<T>(error: T, host: ArgumentsHost): T | HttpException {
    if (!(error instanceof RedissonError) || !this.clients.mapsErrors) return error;
    const exception = toHttpException(error, host);
    // Nest logs no HttpException, and these need an operator's attention.
    if (exception.getStatus() === 500) this.clients.log.error(inspect(error));
    else if (error.code === 'REDIS_UNAVAILABLE') this.clients.log.warn(error.code, error.detail);
    return exception;
  }
}
