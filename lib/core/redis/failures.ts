import { messageOf, RedisUnavailableError } from '../errors.js';

/** A failure against one caller's own limits. Callers with time left keep waiting. */
export class CallerLimitError extends RedisUnavailableError {
  override name = 'RedisUnavailableError';
}

/** Redis answered, and said no. Unlike in an outage, asking again is unlikely to help. */
export class RefusedError extends RedisUnavailableError {
  override name = 'RedisUnavailableError';
}

/**
 * The text of an ioredis error. Only this is ever passed on: the error object carries the failed
 * command, and Redis echoes the arguments of an unknown one, either of which may be AUTH.
 */
export function reasonOf(error: unknown): string {
  const { errors, lastNodeError } = error as { errors?: unknown[]; lastNodeError?: unknown };
  const inner = lastNodeError ?? errors?.[0];
  if (inner) return reasonOf(inner);
  return messageOf(error).replace(/,? with args beginning with.*/s, '');
}

/** Whether Redis itself refused, as opposed to the connection failing. */
export function isRefusal(error: unknown): boolean {
  return (error as Error).name === 'ReplyError';
}

/** Trying again with the same settings cannot help. */
export function isMisconfigured(reason: string): boolean {
  return /WRONGPASS|NOAUTH|invalid password|DB index|SELECT is not allowed|cluster support disabled|certificate/i.test(
    reason,
  );
}

/** The server is a replica now. Redis 6.2 wraps the code in other text. */
export function isDemoted(reason: string): boolean {
  return /(^|[ -])READONLY |^UNBLOCKED |^ERR WAIT cannot be used/.test(reason);
}

/** The command did not run, and the state that stopped it passes by itself. */
export function isPassing(reason: string): boolean {
  return /^(MOVED|ASK|TRYAGAIN|CLUSTERDOWN|LOADING|BUSY|MASTERDOWN|NOSCRIPT) /.test(reason);
}
