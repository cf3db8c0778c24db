import type { ArgumentsHost } from '@nestjs/common';
import type { RedissonError } from '../../core/errors.js';
import { answerTo, statusOf } from './answers.js';

/** The little that is needed of grpc-js, which most apps do not install. */
interface Metadata {
  getMap(): unknown;
  set(key: string, value: string): void;
}

const ALREADY_EXISTS = 6;
const RESOURCE_EXHAUSTED = 8;
const ABORTED = 10;
const INTERNAL = 13;
const UNAVAILABLE = 14;

const BY_HTTP_STATUS: Record<number, number> = { 409: ABORTED, 429: RESOURCE_EXHAUSTED, 503: UNAVAILABLE };

/** The status for a gRPC call, whose `code` must be a number. Undefined on any other transport. */
export function toGrpcStatus(error: RedissonError, host: ArgumentsHost): object | undefined {
  // A handler gets the request and its metadata or, under @GrpcStreamCall, the call itself.
  const [first, second] = host.getArgs<[{ metadata?: unknown } | undefined, unknown]>();
  const received = [second, first?.metadata].find(isMetadata);
  if (received === undefined) return undefined;
  const { code, message, retryAfter } = answerTo(error);
  const metadata = new (received.constructor as new () => Metadata)();
  metadata.set('redisson-code', code);
  if (retryAfter !== undefined) metadata.set('redisson-retry-after', String(retryAfter));
  // ABORTED asks the caller to try again, which would not bring a result back.
  const status = code === 'RESULT_UNAVAILABLE' ? ALREADY_EXISTS : BY_HTTP_STATUS[statusOf(error)];
  return { code: status ?? INTERNAL, message: `${code}: ${message}`, metadata };
}

function isMetadata(value: unknown): value is Metadata {
  return typeof (value as Partial<Metadata> | undefined)?.getMap === 'function';
}
