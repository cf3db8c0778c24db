import { type Duration, toFlag, toLifetime, toTimeLimit } from '../../core/arguments.js';
import { InvalidArgumentError } from '../../core/errors.js';
import { type LockVariant, toTokenTtl } from '../../primitives/lock/lock.js';
import { detached } from '../../transactions/unit-of-work.js';
import {
  type Guard,
  type GuardDecorator,
  guardMethod,
  type GuardOptions,
  requireParentheses,
} from '../guard-method.js';
import { classKey, compileKey, isOptions, type Keys } from '../method-key.js';

export interface ReadLockedOptions extends GuardOptions {
  /** Default: the module's `waitTime`, else 60 s. 0 is one attempt. */
  waitTime?: Duration;
  /** The hold ends after this long. Default: renewed until the method ends. */
  leaseTime?: Duration;
  /** False runs the call as under `detached`, outside its caller's holds and transaction. Default: true. */
  reentrant?: boolean;
}

export interface LockedOptions extends ReadLockedOptions {
  /** Grant in order of arrival. */
  fair?: boolean;
  /** Give `currentHold()` a `fencingToken`. */
  fenced?: boolean;
  /** As in `getFencedLock`. */
  tokenTtl?: Duration;
}

/** Without a key, all such methods of a class share one lock, named after the class. */
export interface LockDecoratorFactory<Options> {
  (options?: Options): GuardDecorator;
  <Args extends unknown[] = []>(key: Keys<Args> | undefined, options?: Options): GuardDecorator<Args>;
}

const READ_OPTIONS = ['waitTime', 'leaseTime', 'reentrant', 'observable'];
const WRITE_OPTIONS = [...READ_OPTIONS, 'fair', 'fenced', 'tokenTtl'];

function lockDecorator(decorator: string, side: LockVariant['side']): LockDecoratorFactory<LockedOptions> {
  return function (first?: Keys<unknown[]> | LockedOptions, second?: LockedOptions): GuardDecorator {
    requireParentheses(decorator, arguments);
    const [key, options] = isOptions(first) ? [undefined, first] : [first, second ?? {}];

    return guardMethod(decorator, options, side === 'read' ? READ_OPTIONS : WRITE_OPTIONS, (site) => {
      const waitTime = options.waitTime === undefined ? undefined : toTimeLimit(options.waitTime, 'waitTime');
      const leaseTime =
        options.leaseTime === undefined ? undefined : toLifetime(options.leaseTime, 'leaseTime');
      const variant = {
        side,
        fair: toFlag(options.fair ?? false, 'fair'),
        fenced: toFlag(options.fenced ?? false, 'fenced'),
        tokenTtl: toTokenTtl(options.tokenTtl),
      };
      if (options.tokenTtl !== undefined && !variant.fenced)
        throw new InvalidArgumentError('tokenTtl needs fenced.');
      const methodKey = key === undefined ? classKey(site) : compileKey(key, site);
      const { label } = methodKey;

      const guard: Guard = (invocation, proceed) => {
        const { binding, signal } = invocation;
        const lock = binding.client.getLockVariant(methodKey.names(invocation), variant);
        return lock.withLock(proceed, { waitTime: waitTime ?? binding.waitTime, leaseTime, signal, label });
      };
      if (toFlag(options.reentrant ?? true, 'reentrant')) return guard;
      return (invocation, proceed) => detached(() => guard(invocation, proceed));
    });
  };
}

/** Runs the method under an exclusive lock. A list of keys takes them all. */
export const Locked: LockDecoratorFactory<LockedOptions> = lockDecorator('Locked', undefined);

/** Runs the method beside other readers of the key, and never beside a writer. */
export const ReadLocked: LockDecoratorFactory<ReadLockedOptions> = lockDecorator('ReadLocked', 'read');

/** The same lock as `@Locked`, under the name that pairs with `@ReadLocked`. */
export const WriteLocked: LockDecoratorFactory<LockedOptions> = lockDecorator('WriteLocked', 'write');
