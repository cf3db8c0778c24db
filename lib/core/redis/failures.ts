import { InvalidArgumentError, messageOf, quote, RedisUnavailableError } from '../errors.js';

/** One caller's deadline or lease was too short. Other callers with time left keep waiting. */
export class CallerLimitError extends RedisUnavailableError {
  override name = 'RedisUnavailableError';
}

/** A transient state of the server delayed the request. A caller with time left asks again. */
export class DelayedError extends CallerLimitError {}

/** Redis said no, or its settings rule the request out. Unlike in an outage, asking again is unlikely to help. */
export class RefusedError extends RedisUnavailableError {
  override name = 'RedisUnavailableError';
}

/** Each kind of failure, and what to tell a caller whose request it ends. */
const ADVICE = {
  /** No server can serve the request. It is sent again until `commandTimeout`. */
  outage: 'Check the server and the network, then retry',
  /** Like an outage, but transient: the server is up and will recover by itself. */
  passing: 'This should pass; retry, or allow a longer waitTime',
  /** Like an outage, but another connection may lead to the master. */
  demoted: 'Unless a failover is under way, this server is a replica: connect to its master instead',
  /** No retry with the same settings can succeed. */
  misconfigured: 'Check the password, user and other connection options',
  refused: 'Check the server and the rights of its user, then retry',
  /** The library's own refusal: the server may drop what the request would store. */
  evicting:
    'Set its maxmemory-policy to noeviction, keep locks on another server, or accept the risk with allowEviction: true',
};

/** What each kind says in a `message`. The reason itself may name a host, a user or a key. */
const CAUSES: Record<keyof typeof ADVICE, string> = {
  outage: 'Redis is unavailable',
  passing: 'Redis could not serve the request in time',
  demoted: 'Redis takes no writes',
  misconfigured: 'Redis cannot be used with these settings',
  refused: 'Redis refused the request',
  evicting:
    'Redis is set to evict keys, even a held lock or a @Once record, so it is used only for caches and rate limits',
};

/** The codes and words of Node and Redis that tell one cause from another. */
const ERROR_CODE =
  /\b(ECONNREFUSED|ECONNRESET|ETIMEDOUT|ENOTFOUND|EHOSTUNREACH|WRONGPASS|NOAUTH|NOPERM|OOM|MISCONF|READONLY|LOADING|BUSY|CLUSTERDOWN|MASTERDOWN|NOREPLICAS|DB index|certificate|replicas)\b/;

/** Why one try at a request failed. Callers see only the error that `toError` makes of it. */
export class SendFailure extends Error {
  constructor(
    readonly kind: keyof typeof ADVICE,
    reason: string,
    readonly advice = ADVICE[kind],
  ) {
    // Redis 6.2 ends some errors within a script with a line break.
    super(reason.trimEnd());
  }

  /** Reads the text of an error. `otherwise` is the kind of one that is not known here. */
  static from(reason: string, otherwise: 'outage' | 'refused'): SendFailure {
    const [kind] = KNOWN_ERRORS.find(([, pattern]) => pattern.test(reason)) ?? [otherwise];
    return new SendFailure(kind, reason);
  }

  static of(error: unknown): SendFailure {
    if (error instanceof SendFailure) return error;
    return SendFailure.from(reasonOf(error), isRefusal(error) ? 'refused' : 'outage');
  }

  get isFinal(): boolean {
    return this.kind === 'refused' || this.kind === 'misconfigured' || this.kind === 'evicting';
  }

  /** @param mayHaveRun Prevents a `RefusedError`, which callers take as proof that nothing has changed. */
  toError(server: string, key: string | undefined, mayHaveRun = false): Error {
    if (this.message.includes('WRONGTYPE')) {
      return new InvalidArgumentError(
        'The Redis key already holds other data (WRONGTYPE). It was left alone; choose another name.',
        {
          detail: `The Redis key ${quote(key!)} already holds other data (${this.message}). It was left alone; choose another name.`,
        },
      );
    }
    const detail = `${server} ${this.outcomeFor(key)}: ${this.message.replace(/\.$/, '')}. ${this.advice}.`;
    const code = ERROR_CODE.exec(this.message)?.[0];
    const message = `${CAUSES[this.kind]}${code ? ` (${code})` : ''}. ${this.advice}.`;
    if (this.kind === 'passing') return new DelayedError(message, { detail });
    return this.isFinal && !mayHaveRun
      ? new RefusedError(message, { detail })
      : new RedisUnavailableError(message, { detail });
  }

  private outcomeFor(key: string | undefined): string {
    if (this.kind === 'evicting') return `cannot safely keep ${key === undefined ? 'locks' : quote(key)}`;
    return key === undefined ? 'is unavailable' : `could not serve ${quote(key)}`;
  }
}

/** The request needs keys that a moving slot has on two servers, or touched one that it had deleted. */
export const SLOT_IS_MOVING = /^TRYAGAIN |non local key/;

// Redis 6.2 wraps the code of an error within a script in other text.
const KNOWN_ERRORS: [SendFailure['kind'], RegExp][] = [
  ['demoted', /(^|[ -])READONLY |^UNBLOCKED |^ERR WAIT cannot be used/],
  ['passing', /^(MOVED|ASK|LOADING|NOSCRIPT) |(^|[ -])NOREPLICAS /],
  ['passing', SLOT_IS_MOVING],
  ['outage', /^(CLUSTERDOWN|BUSY|MASTERDOWN) /],
  ['misconfigured', /WRONGPASS|NOAUTH|invalid password|certificate/i],
  ['misconfigured', /DB index|SELECT is not allowed|cluster support disabled/i],
];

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
