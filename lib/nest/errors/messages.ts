import { type ArgumentsHost, Logger } from '@nestjs/common';
import { ignore } from '../../core/clock.js';
import { RedissonError } from '../../core/errors.js';
import { sharedByBuilds } from '../shared-by-builds.js';
import { answerTo } from './answers.js';

interface DefaultFilter {
  catch: (this: DefaultFilter, error: unknown, host: ArgumentsHost) => unknown;
}

/** Each optional peer, its default filter, and the exception whose payload that filter passes on. */
const TRANSPORTS = [
  ['@nestjs/microservices', 'BaseRpcExceptionFilter', 'RpcException'],
  ['@nestjs/websockets', 'BaseWsExceptionFilter', 'WsException'],
] as const;

const taught = sharedByBuilds('default-filters', () => new WeakSet<DefaultFilter>());

/**
 * Teaches the default filters of microservices and gateways to answer with our code. No filter of our own
 * could: gateways and hybrid apps ignore global ones, and one on the class would beat the app's global ones.
 */
export async function answerInMessages(): Promise<void> {
  for (const [peer, filterName, exceptionName] of TRANSPORTS) {
    const loaded = (await import(peer).catch(ignore)) as
      Record<string, new (payload: object) => object> | undefined;
    if (loaded) teach(loaded[filterName]!.prototype as DefaultFilter, loaded[exceptionName]!);
  }
}

function teach(filter: DefaultFilter, Exception: new (payload: object) => object): void {
  if (taught.has(filter)) return;
  taught.add(filter);
  const answer = filter.catch;
  const logger = new Logger('Redisson');
  filter.catch = function (error, host) {
    if (!(error instanceof RedissonError)) return answer.call(this, error, host);
    // Nest would have logged it, and an event has no caller to tell.
    logger.error(error);
    return answer.call(this, new Exception({ status: 'error', ...answerTo(error) }), host);
  };
}
