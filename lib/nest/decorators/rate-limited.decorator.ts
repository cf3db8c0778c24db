import { type Duration, toCount, toFlag, toTimeLimit } from '../../core/arguments.js';
import { InvalidArgumentError, RedisUnavailableError } from '../../core/errors.js';
import { toRate } from '../../primitives/rate-limiter/rate-limiter.js';
import {
  type Guard,
  type GuardDecorator,
  guardMethod,
  type GuardOptions,
  requireParentheses,
} from '../guard-method.js';
import { compileOneKey, deriveKey, type Key, onlyName } from '../method-key.js';

export interface RateLimitedOptions<Args extends unknown[] = []> extends GuardOptions {
  /** Limits calls per this duration. Without it, the limit is on calls running at once. */
  per?: Duration;
  /** With `per`: see `getRateLimiter`. */
  burst?: number | string;
  /** Default: `Class.method`. */
  key?: Key<Args>;
  /** Default: the module's `waitTime`, else 60 s. 0 refuses at once. */
  waitTime?: Duration;
  /** Let calls through unlimited while Redis is unavailable. Default: false. */
  failOpen?: boolean;
}

const OPTIONS = ['per', 'burst', 'key', 'waitTime', 'failOpen', 'observable'];

/** Allows at most `permits` calls at once over all replicas, or with `per`, that many in any such window. */
export function RateLimited<Args extends unknown[] = []>(
  permits: number | string,
  options: RateLimitedOptions<Args> = {},
): GuardDecorator<Args> {
  requireParentheses('RateLimited', arguments);
  return guardMethod('RateLimited', options, OPTIONS, (site) => {
    const { per, burst, key } = options;
    if (per === undefined && burst !== undefined) throw new InvalidArgumentError('burst needs per.');
    const limit = { permits: toCount(permits, 'The limit', 1) };
    const rate = per === undefined ? undefined : toRate({ rate: permits, per, burst });
    const waitTime = options.waitTime === undefined ? undefined : toTimeLimit(options.waitTime, 'waitTime');
    const methodKey = key === undefined ? deriveKey(site, `.${site.name}`) : compileOneKey(key, site);

    const guard: Guard = async (invocation, proceed) => {
      const { binding, signal } = invocation;
      const name = onlyName(methodKey, invocation);
      const wait = { waitTime: waitTime ?? binding.waitTime, signal, label: methodKey.label };
      if (rate === undefined)
        return binding.client.getPermitExpirableSemaphore(name, limit).withPermit(proceed, wait);
      await binding.client.getRateLimiter(name, rate).acquire(wait);
      return proceed();
    };
    return toFlag(options.failOpen ?? false, 'failOpen') ? failingOpen(guard, site.title) : guard;
  });
}

function failingOpen(guard: Guard, title: string): Guard {
  return async (invocation, proceed) => {
    let started = false;
    try {
      return await guard(invocation, () => {
        started = true;
        return proceed();
      });
    } catch (error) {
      // The method's own Redis errors are not ours to swallow, and it must not run twice.
      if (started || !(error instanceof RedisUnavailableError)) throw error;
      invocation.binding.warn(`open ${title}`, `${title} is running without its limit. ${error.message}`);
      return proceed();
    }
  };
}
