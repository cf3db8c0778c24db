import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { Observable, type Subscriber } from 'rxjs';
import {
  InvalidArgumentError,
  LockNotAcquiredError,
  messageOf,
  ResultUnavailableError,
} from '../../core/errors.js';
import { currentScope, runInScope, type Scope } from '../../core/holds/scope.js';
import type { OnceSettings } from '../../once/once.js';
import { type ClientBinding, bindingOf } from '../client-binding.js';
import { hashOf } from '../key-part.js';
import { bindingToken } from '../tokens.js';
import { type HttpRequest, type HttpResponse, rawOf, refusal } from './http.js';
import { callHandler, MAY_RUN_AGAIN, runHandler } from './first-run.js';
import { callerOf, contentOf, hostOf, keyOf } from './request.js';
import { replay, ResponseTap, type SentResponse } from './response-tap.js';
import { notARoute } from './routes.js';

interface Outcome {
  /** A hash of the first request's content. */
  readonly fingerprint: string;
  readonly response: SentResponse | undefined;
}

export interface IdempotentRoute {
  readonly title: string;
  readonly client: string | undefined;
  readonly settings: OnceSettings<Outcome>;
  readonly required: boolean;
  readonly caller: ((request: HttpRequest) => unknown) | undefined;
}

/** Requests whose handler has started. A retrying interceptor calls ours again, with the lock still held. */
const started = new WeakSet<HttpRequest>();

export abstract class IdempotentInterceptor implements NestInterceptor {
  protected abstract readonly route: IdempotentRoute;

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    if (context.getType() !== 'http') throw notARoute(this.route.title);
    const request = context.switchToHttp().getRequest<HttpRequest>();
    const key = keyOf(request);
    if (key === undefined && this.route.required) throw refusal('IDEMPOTENCY_KEY_MISSING');
    if (key === undefined) return next.handle();
    if (started.has(request)) return callHandler(next);
    return new Observable((subscriber) => {
      this.answer(key, context, next, subscriber).catch((error: unknown) => subscriber.error(error));
    });
  }

  private async answer(
    key: string,
    context: ExecutionContext,
    next: CallHandler,
    subscriber: Subscriber<unknown>,
  ): Promise<void> {
    const { title, client, settings } = this.route;
    const http = context.switchToHttp();
    const [request, response] = [http.getRequest<HttpRequest>(), http.getResponse<HttpResponse>()];
    const binding = bindingOf(this, bindingToken(client), client, title);
    const { id, fingerprint } = await this.identify(key, request, context.getClass(), binding);
    const raw = rawOf(response);
    const outerScope = currentScope();
    let tap: ResponseTap | undefined;

    const work = async (): Promise<Outcome> => {
      if (subscriber.closed) throw MAY_RUN_AGAIN;
      attachTo(outerScope);
      started.add(request);
      tap = new ResponseTap(response);
      return { fingerprint, response: await runHandler(next, subscriber, tap, raw) };
    };

    let outcome: Outcome;
    try {
      // The transaction of an outer interceptor ends before the response is sent, so it must not own the lock.
      outcome = await runInScope(undefined, () =>
        binding.client.openOnce('~idempotent', settings).run(id, work, { waitTime: 0, label: title }),
      );
    } catch (error) {
      // Once the handler has run, its response stands.
      if (tap && error !== MAY_RUN_AGAIN)
        binding.warn(`idempotent ${title}`, `${title}: ${messageOf(error)}`);
      if (tap) return;
      if (error instanceof ResultUnavailableError) throw refusal('RESULT_UNAVAILABLE');
      if (!(error instanceof LockNotAcquiredError)) throw error;
      raw.setHeader('Retry-After', '1');
      throw refusal('IDEMPOTENCY_KEY_IN_USE');
    } finally {
      tap?.release();
    }

    if (tap || subscriber.closed) return;
    if (outcome.fingerprint !== fingerprint) throw refusal('IDEMPOTENCY_KEY_REUSED');
    if (outcome.response === undefined) throw refusal('RESULT_UNAVAILABLE');
    replay(response, outcome.response);
    subscriber.next(undefined);
    subscriber.complete();
  }

  /** Both are hashes that include the key, which Redis never sees. So neither helps to guess a password. */
  private async identify(
    key: string,
    request: HttpRequest,
    controller: object,
    binding: ClientBinding,
  ): Promise<{ id: string; fingerprint: string }> {
    const { title, caller } = this.route;
    const [path, query = ''] = request.originalUrl.split(/\?(.*)/s);
    const identity = [
      request.method,
      hostOf(controller, request),
      path,
      await callerOf(request, title, caller),
      key,
    ];
    try {
      return { id: hashOf(identity)!, fingerprint: hashOf([identity, await contentOf(request, query)])! };
    } catch (error) {
      if (!(error instanceof InvalidArgumentError)) throw error;
      binding.warn(
        `body ${title}`,
        `@Idempotent on ${title} answered 415, as it cannot compare ${error.message}.`,
      );
      throw refusal('BODY_NOT_COMPARABLE');
    }
  }
}

/** Makes the request's scope the parent of the lock's, which was opened outside it, so that the handler sees both. */
function attachTo(outer: Scope | undefined): void {
  let outermost = currentScope()!;
  while (outermost.outer) outermost = outermost.outer;
  outermost.outer = outer;
}
