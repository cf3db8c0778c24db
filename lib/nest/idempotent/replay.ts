import { type HttpResponse, rawOf } from './exchange.js';
import type { SentResponse } from './response-tap.js';

/** Sends a stored response, with the headers that this request's own middleware and guards have set. */
export function replay(response: HttpResponse, { status, headers, body }: SentResponse): void {
  const raw = rawOf(response);
  for (const [name, value] of Object.entries({ ...response.getHeaders(), ...headers }))
    if (value !== undefined) raw.setHeader(name, value);
  raw.setHeader('Idempotent-Replayed', 'true');
  raw.statusCode = status;
  raw.end(body);
  // The interceptors around the route must still complete, and Nest then answers with their result.
  const skip = (): unknown => response;
  Object.assign(raw, { setHeader: skip, end: skip });
  Object.assign(response, { send: skip, render: skip, view: skip });
}
