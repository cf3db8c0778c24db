import {
  type IncomingHttpHeaders,
  type IncomingMessage,
  type OutgoingHttpHeaders,
  type ServerResponse,
  STATUS_CODES,
} from 'node:http';
import { HttpException } from '@nestjs/common';

/** What the requests of Express and Fastify have in common. Express extends Node's, and Fastify keeps it in `raw`. */
export interface HttpRequest {
  readonly method: string;
  readonly originalUrl: string;
  readonly headers: IncomingHttpHeaders;
  readonly raw?: IncomingMessage & { user?: unknown };
  /** The parameters of a controller's `host`. */
  readonly hosts?: Readonly<Record<string, string>>;
  readonly user?: unknown;
  readonly body?: unknown;
  readonly file?: unknown;
  readonly files?: unknown;
}

export interface HttpResponse {
  readonly raw?: ServerResponse;
  getHeaders(): OutgoingHttpHeaders;
}

export function rawOf(response: HttpResponse): ServerResponse {
  return response.raw ?? (response as ServerResponse);
}

const REFUSALS = {
  IDEMPOTENCY_KEY_MISSING: [400, 'This request needs an Idempotency-Key header.'],
  IDEMPOTENCY_KEY_INVALID: [400, 'The Idempotency-Key must be one string of 1 to 255 characters.'],
  IDEMPOTENCY_KEY_IN_USE: [409, 'A request with this Idempotency-Key is still running. Try again.'],
  RESULT_UNAVAILABLE: [409, 'The request has already been carried out, and its response cannot be repeated.'],
  BODY_NOT_COMPARABLE: [415, 'This route cannot compare such a body with that of a repeated request.'],
  IDEMPOTENCY_KEY_REUSED: [422, 'This Idempotency-Key has been used with another body or query.'],
} as const;

/** In the shape of the library's other HTTP errors. */
export function refusal(code: keyof typeof REFUSALS): HttpException {
  const [statusCode, message] = REFUSALS[code];
  return new HttpException({ statusCode, error: STATUS_CODES[statusCode], code, message }, statusCode);
}
