// What an acquisition does about the units of work around it.
import { setImmediate } from 'node:timers';
import { now } from '../clock.js';
import { Claim } from './claim.js';
import type { LeaseClient } from './lease.js';
import { type Owner, ownersIn, type Scope, type ScopedCall, type Unit, unitsIn } from './scope.js';
import { START_OVER } from './unit-waiters.js';

/** Longer than this between a commit and a return means that the method went on working. */
const RETURN_TIME = 250;
/** A transaction that has sent nothing for this long may be blocked in a lock call. */
const IDLE_TIME = 2000;

/**
 * Gives the units around the call the claims that they keep, and replaces each with a re-entry of it.
 * Returns the outermost unit that keeps any.
 */
export function leaveWithUnits({ scope, silent }: ScopedCall, claims: Claim[]): Unit | undefined {
  let keptBy: Unit | undefined;
  for (const unit of unitsIn(scope).reverse()) {
    for (const [index, claim] of claims.entries()) {
      const { client, resource } = claim;
      if ((resource.mode !== 'exclusive' && !silent) || unit.claimOn(client, resource.key)) continue;
      keptBy ??= unit;
      keep(unit, claim);
      claim.admit((claims[index] = new Claim(client, resource, claim)));
    }
  }
  return keptBy;
}

export function keep(unit: Unit, claim: Claim): void {
  unit.keep(claim);
  // Siblings who wait for the name would now be waiting for their own unit.
  for (const waiter of unit.waiters.of(claim.resource.key) ?? []) waiter.line.refuse(waiter, START_OVER);
}

/** What is kept by hand-driven transactions that the call seems to be blocking. */
export function claimsOnTrail({ trail }: ScopedCall, client: LeaseClient): Claim[] {
  return (trail?.earlier.flat() ?? [])
    .filter(({ released, lastUsedAt }) => !released && now() - lastUsedAt >= IDLE_TIME)
    .flatMap(({ claims }) => claims.filter((claim) => claim.client === client));
}

/** Tells the owners of the scope that a transaction has committed, unless one around it has yet to. */
export function markCommitted(scope: Scope | undefined): void {
  const owners = ownersIn(scope);
  if (owners.length === 0 || unitsIn(scope).some(({ isTransaction }) => isTransaction)) return;
  const time = now();
  for (const owner of owners) owner.committedAt = time;
  setImmediate(() => {
    for (const owner of owners) if (owner.committedAt === time) owner.committedAt = undefined;
  });
}

/**
 * Asked when a method returns: whether its last work was a commit. Then its locks were checked before all that it
 * did, and a failure now would look like a rollback. A method that has awaited any I/O since has done more.
 */
export function hasJustCommitted({ committedAt }: Owner): boolean {
  return committedAt !== undefined && now() - committedAt < RETURN_TIME;
}
