import type { Lease } from '../core/holds/lockable.js';
import type { Argument, Operation } from '../core/redis/operation.js';
import { type Definition, script } from '../core/redis/script.js';

/**
 * Builds both variants of a renewal script, and picks one for each lease. A routine renewal does not wait for
 * replicas, since the next one repairs what a failover undoes. An `extend()` is not repeated, so it waits.
 */
export function renewal<Keys extends string[], Args extends Argument[]>(
  definition: Definition<number, Keys, Args>,
): (lease: Lease) => Operation<number, Keys, Args> {
  const routine = script({ ...definition, renews: true });
  const confirmed = script<number, Keys, Args>({ ...definition, needsReplicas: (found) => found === 1 });
  return ({ changed }) => (changed ? confirmed : routine);
}
