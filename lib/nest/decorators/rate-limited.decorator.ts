import { type Duration, toCount, toFlag, toTimeLimit } from '../../core/arguments.js';
import { InvalidArgumentError } from '../../core/errors.js';
import { toRate } from '../../primitives/rate-limiter/rate-limiter.js';
import { type GuardDecorator, guardMethod, type GuardOptions, requireParentheses } from '../guard-method.js';
import { compileLimitKey, defaultKey, type Key, type MethodSite } from '../method-key.js';
import { type Limit, LimitStack } from './limit-stack.js';

export interface RateLimitedOptions<Args extends unknown[] = []> extends GuardOptions {
  /** Limits calls per this duration. Without it, the limit is on calls running at once. */
  per?: Duration;
  /** With `per`: see `getRateLimiter`. */
  burst?: number | string;
  /** Methods that give one name share its limit. Default: `Class.method`, which also goes before a bare `'#{0}'`. */
  key?: Key<Args>;
  /** The permits that a call takes, or a function of its arguments that gives them. Default: 1. */
  cost?: number | string | ((...args: Args) => number);
  /** Default: the module's `waitTime`, else 60 s. 0 refuses at once. */
  waitTime?: Duration;
  /** Let calls through unlimited while Redis is unavailable. Default: false. */
  failOpen?: boolean;
}

const OPTIONS = ['per', 'burst', 'key', 'cost', 'waitTime', 'failOpen', 'observable'];

/** By the wrapper of their outermost limit. */
const stacks = new WeakMap<object, LimitStack>();

/**
 * Allows at most `permits` calls at once over all replicas, or with `per`, that many in any such window.
 * Of several in a row, a refused call is charged to none.
 */
export function RateLimited<Args extends unknown[] = []>(
  permits: number | string,
  options: RateLimitedOptions<Args> = {},
): GuardDecorator<Args> {
  requireParentheses('RateLimited', arguments);
  return (prototype: object, property: string | symbol, descriptor: PropertyDescriptor) => {
    let stack = stacks.get(descriptor?.value as object);
    const decorate = guardMethod('RateLimited', options, OPTIONS, (site) => {
      const limit = toLimit(permits, options, site);
      if (stack !== undefined && stack.client === options.client) {
        // The innermost wrapper serves the whole stack.
        stack.limits.unshift(limit);
        return (_invocation, proceed) => proceed();
      }
      stack = new LimitStack(options.client, site.title);
      stack.limits.push(limit);
      return stack.guard;
    });
    decorate(prototype, property, descriptor);
    stacks.set(descriptor.value as object, stack!);
  };
}

function toLimit<Args extends unknown[]>(
  given: number | string,
  { per, burst, key, cost = 1, waitTime, failOpen }: RateLimitedOptions<Args>,
  site: MethodSite,
): Limit {
  if (per === undefined && burst !== undefined) throw new InvalidArgumentError('burst needs per.');
  const permits = toCount(given, 'The limit', 1);
  const rate = per === undefined ? undefined : toRate({ rate: permits, per, burst });
  if (typeof cost !== 'function') toCount(cost, 'cost', 0, rate?.burst ?? permits);
  return {
    key: key === undefined ? defaultKey(site) : compileLimitKey(key, site),
    permits,
    rate,
    waitTime: waitTime === undefined ? undefined : toTimeLimit(waitTime, 'waitTime'),
    failOpen: toFlag(failOpen ?? false, 'failOpen'),
    costOf: (args) =>
      toCount(typeof cost === 'function' ? cost(...(args as Args)) : cost, `The cost of ${site.title}`),
  };
}
