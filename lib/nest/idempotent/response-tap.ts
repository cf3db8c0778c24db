import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { type HttpResponse, rawOf } from './http.js';

export interface SentResponse {
  readonly status: number;
  /** Only those that were set after the tap. */
  readonly headers: OutgoingHttpHeaders;
  /** Undefined for a stream. */
  readonly body: Buffer | undefined;
}

/** Cookies, and what describes one message or connection. */
const NOT_REPLAYED = /^(set-cookie|date|content-length|transfer-encoding|trailer|connection|keep-alive)$/;
const MAX_COMPRESSED_BYTES = 8 * 2 ** 20;

/**
 * Records a response as it is written, whoever sends it. It delays `end()` until `release()`, so that a caller who
 * has the response and repeats the request finds it stored.
 */
export class ResponseTap {
  /** Resolves when the response has ended, or has turned out to be a stream. */
  readonly sent: Promise<SentResponse>;
  private resolve!: (sent: SentResponse) => void;
  private readonly raw: ServerResponse;
  private readonly earlierHeaders: Map<string, string>;
  private head: Omit<SentResponse, 'body'> | undefined;
  private readonly chunks: Buffer[] = [];
  private size = 0;
  private isWatching = true;
  private heldEnd: (() => void) | undefined;

  constructor(private readonly response: HttpResponse) {
    this.sent = new Promise((resolve) => (this.resolve = resolve));
    const raw = (this.raw = rawOf(response));
    this.earlierHeaders = new Map(
      Object.entries(response.getHeaders()).map(([name, value]) => [name, String(value)]),
    );
    this.wrap('writeHead', (args, proceed) => {
      this.noteHead(
        args[0] as number,
        args.find((each) => typeof each === 'object'),
      );
      return proceed();
    });
    this.wrap('write', (args, proceed) => {
      // @fastify/compress turns an ordinary body into a stream.
      const isCompressed = 'content-encoding' in this.noteHead().headers;
      if (!isCompressed || this.collect(args) > MAX_COMPRESSED_BYTES) this.finish(undefined);
      return proceed();
    });
    this.wrap('end', (args, proceed) => {
      this.noteHead();
      this.collect(args);
      // To the app, the response must look as ended as it would be without the tap.
      if (!raw.headersSent) raw.writeHead(raw.statusCode);
      Object.defineProperty(raw, 'writableEnded', { value: true, configurable: true });
      this.heldEnd = proceed;
      this.finish(Buffer.concat(this.chunks));
      return raw;
    });
  }

  /** Lets the response go, now or whenever it comes. */
  release(): void {
    const end = this.heldEnd;
    this.isWatching = false;
    this.heldEnd = undefined;
    Reflect.deleteProperty(this.raw, 'writableEnded');
    end?.();
  }

  private wrap(
    method: 'writeHead' | 'write' | 'end',
    watch: (args: unknown[], proceed: () => unknown) => unknown,
  ): void {
    const { raw } = this;
    const original = Reflect.get(raw, method) as (...args: unknown[]) => unknown;
    Reflect.set(raw, method, (...args: unknown[]) => {
      if (this.heldEnd && method !== 'writeHead') return raw;
      const proceed = (): unknown => original.apply(raw, args);
      return this.isWatching ? watch(args, proceed) : proceed();
    });
  }

  /** Only the first call counts, since middleware beneath the tap may then add headers for bytes that it changes. */
  private noteHead(status = this.raw.statusCode, given?: unknown): Omit<SentResponse, 'body'> {
    if (this.head) return this.head;
    const headers = Object.entries({ ...this.response.getHeaders(), ...toHeaders(given) }).filter(
      ([name, value]) => !NOT_REPLAYED.test(name) && this.earlierHeaders.get(name) !== String(value),
    );
    return (this.head = { status, headers: Object.fromEntries(headers) });
  }

  private collect([chunk, encoding]: unknown[]): number {
    if (!chunk || typeof chunk === 'function') return this.size;
    const bytes = Buffer.from(
      chunk as string,
      typeof encoding === 'string' ? (encoding as BufferEncoding) : 'utf8',
    );
    this.chunks.push(bytes);
    return (this.size += bytes.length);
  }

  private finish(body: Buffer | undefined): void {
    this.isWatching = false;
    this.chunks.length = 0;
    this.resolve({ ...this.noteHead(), body });
  }
}

/** `writeHead()` takes an object, or a list in which names and values alternate. */
function toHeaders(given: unknown): OutgoingHttpHeaders {
  const list = (Array.isArray(given) ? given : Object.entries(given ?? {}).flat()) as string[];
  const names = list.flatMap((name, index) =>
    index % 2 === 0 ? [[name.toLowerCase(), list[index + 1]]] : [],
  );
  return Object.fromEntries(names) as OutgoingHttpHeaders;
}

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
