import { CALLER } from '../../cache/tags.js';
import { checkName } from '../../core/arguments.js';
import { InvalidArgumentError, quote } from '../../core/errors.js';
import { ONCE_OPTIONS, type OnceOptions, OnceSettings } from '../../once/once.js';
import { type ClientOptions, type GuardDecorator, guardMethod, requireParentheses } from '../guard-method.js';
import {
  compileCallKey,
  type Key,
  labelOf,
  methodOf,
  offsetsOf,
  refuseDuplicateClasses,
} from '../method-key.js';

export interface OnceMethodOptions extends OnceOptions, ClientOptions {
  /** Shares its records with `getOnce(name)`. Default: `'default'`. */
  name?: string;
}

/** Runs the method once for each key. Duplicates wait for that run, and get its result until `ttl` ends. */
export function Once<Args extends unknown[] = []>(
  key: Key<Args>,
  options: OnceMethodOptions,
): GuardDecorator<Args, PromiseLike<unknown>> {
  requireParentheses('Once', arguments);
  return guardMethod('Once', options, [...ONCE_OPTIONS, 'name'], (site) => {
    if (site.declaresObservable)
      throw new InvalidArgumentError(
        'An Observable cannot be stored. Return a promise, as lastValueFrom() does.',
      );
    const { name = 'default', client: _, ...rest } = options;
    checkName(name, 'name');
    const settings = new OnceSettings(rest, site.title);
    const keyOf = compileCallKey(key, site, 'once');
    refuseDuplicateClasses(key, site, `the records ${quote(name)}`);
    const label = labelOf(key, site);
    return (invocation, proceed) => {
      const { binding, instance, signal } = invocation;
      const { name: id, parts } = keyOf(invocation);
      const caller = `${methodOf(site, instance)} ${offsetsOf(parts) ?? ''}`;
      const wait = { waitTime: settings.waitTime ?? binding.waitTime, signal, label, [CALLER]: caller };
      return binding.client.openOnce(name, settings).run(id, proceed, wait);
    };
  });
}
