import { type ClientOptions, type GuardDecorator, guardMethod, requireParentheses } from '../guard-method.js';
import { compileSingleKey, defaultKey, isOptions, type Key } from '../method-key.js';

/**
 * For scheduled jobs: runs the method on the one replica that leads the election `key`, and resolves
 * to undefined on the others. A lock would not do, since a short job frees it before a replica with a
 * slower clock starts the same tick. Default key: `Class.method`.
 */
export function OnOneInstance<Args extends unknown[] = []>(
  key?: Key<Args>,
  options?: ClientOptions,
): GuardDecorator<Args>;
export function OnOneInstance(options: ClientOptions): GuardDecorator;
export function OnOneInstance(
  first?: Key<unknown[]> | ClientOptions,
  second: ClientOptions = {},
): GuardDecorator {
  requireParentheses('OnOneInstance', arguments);
  const [key, options] = isOptions(first) ? [undefined, first] : [first, second];
  return guardMethod('OnOneInstance', options, [], (site) => {
    const election = key === undefined ? defaultKey(site) : compileSingleKey(key, site);
    return (invocation, proceed) => invocation.binding.runOnLeader(election.name(invocation), proceed);
  });
}
