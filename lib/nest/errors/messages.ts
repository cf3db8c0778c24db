import { type ArgumentsHost, Logger } from '@nestjs/common';
import { RedissonError } from '../../core/errors.js';
import { sharedByBuilds } from '../../core/shared-by-builds.js';
import type { Peer } from '../optional-peers.js';
import { answerTo, statusOf } from './answers.js';

interface DefaultFilter {
  catch: (this: DefaultFilter, error: unknown, host: ArgumentsHost) => unknown;
}

const patched = sharedByBuilds('default-filters', () => new WeakSet<DefaultFilter>());

/**
 * Patches the default filters of microservices and gateways to answer with our error code. A filter of our own
 * would not do: gateways and hybrid apps ignore global ones, and one on the class would override the app's.
 */
export function mapMessageErrors(microservices: Peer = {}, websockets: Peer = {}): void {
  patchFilter(microservices.BaseRpcExceptionFilter, microservices.RpcException);
  patchFilter(microservices.GrpcExceptionFilter, microservices.RpcException);
  patchFilter(websockets.BaseWsExceptionFilter, websockets.WsException);
}

/** The filter passes on the payload of an `Exception`. */
function patchFilter(Filter: Peer[string], Exception: Peer[string]): void {
  const filter = Filter?.prototype as DefaultFilter | undefined;
  if (filter === undefined || patched.has(filter)) return;
  patched.add(filter);
  const answer = filter.catch;
  const logger = new Logger('Redisson');
  filter.catch = function (error, host) {
    if (!(error instanceof RedissonError)) return answer.call(this, error, host);
    // Nest would have logged it, and an event has no caller to tell.
    logger.error(error);
    const payload = toGrpcStatus(error, host) ?? { status: 'error', ...answerTo(error) };
    return answer.call(this, new Exception!(payload as never), host);
  };
}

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
function toGrpcStatus(error: RedissonError, host: ArgumentsHost): object | undefined {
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
