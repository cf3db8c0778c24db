import { type ArgumentsHost, Logger } from '@nestjs/common';
import { RedissonError } from '../../core/errors.js';
import type { Peer } from '../optional-peers.js';
import { sharedByBuilds } from '../../core/shared-by-builds.js';
import { answerTo } from './answers.js';
import { toGrpcStatus } from './grpc.js';

interface DefaultFilter {
  catch: (this: DefaultFilter, error: unknown, host: ArgumentsHost) => unknown;
}

const taught = sharedByBuilds('default-filters', () => new WeakSet<DefaultFilter>());

/**
 * Teaches the default filters of microservices and gateways to answer with our code. No filter of our own
 * could: gateways and hybrid apps ignore global ones, and one on the class would beat the app's global ones.
 */
export function answerInMessages(microservices: Peer = {}, websockets: Peer = {}): void {
  teach(microservices.BaseRpcExceptionFilter, microservices.RpcException);
  teach(microservices.GrpcExceptionFilter, microservices.RpcException);
  teach(websockets.BaseWsExceptionFilter, websockets.WsException);
}

/** The filter passes on the payload of an `Exception`. */
function teach(Filter: Peer[string], Exception: Peer[string]): void {
  const filter = Filter?.prototype as DefaultFilter | undefined;
  if (filter === undefined || taught.has(filter)) return;
  taught.add(filter);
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
