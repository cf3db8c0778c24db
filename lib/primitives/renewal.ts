import type { Lease } from '../core/holds/lockable.js';
import type { Argument } from '../core/redis/operation.js';
import { Script } from '../core/redis/script.js';

type Definition<Keys extends string[], Args extends Argument[]> = ConstructorParameters<
  typeof Script<number, Keys, Args>
>[0];

/**
 * Builds both variants of a renewal script, and picks one for each lease. A routine renewal does not wait for
 * replicas, since the next one repairs what a failover undoes. An `extend()` is not repeated, so it waits.
 */
export function renewal<Keys extends string[], Args extends Argument[]>(
  definition: Definition<Keys, Args>,
): (lease: Lease) => Script<number, Keys, Args> {
  const routine = new Script({ ...definition, renews: true });
  const confirmed = new Script<number, Keys, Args>({ ...definition, needsReplicas: (found) => found === 1 });
  return ({ changed }) => (changed ? confirmed : routine);
}
