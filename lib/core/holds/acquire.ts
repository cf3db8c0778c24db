import { type Duration, toLifetime } from '../arguments.js';
import { ignore, now } from '../clock.js';
import { LockLostError, LockUpgradeError, messageOf, quote } from '../errors.js';
import type { Runtime } from '../runtime.js';
import { type Call, WAIT_OPTIONS, type WaitOptions } from '../waiting/call.js';
import { Refusal } from '../waiting/target.js';
import { Claim, type Resource } from './claim.js';
import { ActiveHold, type Hold } from './hold.js';
import type { Lease, Terms } from './lease.js';
import { claimsIn, runInScope } from './scope.js';

export interface HoldOptions extends WaitOptions {
  /** The hold ends after this long and is never renewed. Default: renewed until released. */
  leaseTime?: Duration;
}

export const HOLD_OPTIONS = [...WAIT_OPTIONS, 'leaseTime'] as const;

/** What one acquisition is for. */
export interface Order<R extends Resource = Resource> {
  readonly runtime: Runtime;
  /** In the order in which every client takes them. */
  readonly resources: readonly R[];
  readonly internal?: boolean;
  /** The last step, once everything is held. */
  complete?(claims: readonly Claim[]): Promise<void>;
}

/** Takes all the resources or none, re-entering those that the call's scope holds. Throws on bad input. */
export function acquire(
  order: Order,
  call: Call,
  leaseTime: Duration | undefined,
): Promise<ActiveHold | Refusal> {
  const { runtime, resources, internal = false } = order;
  const fixed = leaseTime === undefined ? undefined : toLifetime(leaseTime, 'leaseTime');
  const terms = termsFor(runtime, fixed, resources.length);
  call.silent = internal;

  const fail = (error: unknown): never => {
    for (const claim of call.claims.splice(0)) claim.discard();
    call.reportFailure(error);
    throw error;
  };
  const finish = (outcome: Lease | Refusal | undefined): ActiveHold | Refusal => {
    if (outcome instanceof Refusal) {
      call.reportBusy();
      return outcome;
    }
    if (outcome !== undefined) addClaim(call, outcome, resources[0]!, undefined);
    const hold = new ActiveHold(call, internal);
    try {
      runtime.lines.admit(call);
      const { loss } = hold;
      if (loss !== undefined) throw loss;
    } catch (error) {
      fail(error);
    }
    call.reportAcquired();
    return hold;
  };

  // Most calls want one fresh lease, and are spared the promises of the general case.
  const isPlain = resources.length === 1 && call.scope === undefined && order.complete === undefined;
  try {
    return isPlain
      ? resources[0]!.take(call, terms, 0).then(finish, fail)
      : claimAll(order, call, terms, fixed).then(finish, fail);
  } catch (error) {
    return fail(error);
  }
}

/** Fills `call.claims`, or leaves it empty and resolves to the refusal. */
async function claimAll(
  order: Order,
  call: Call,
  terms: Terms,
  fixed: number | undefined,
): Promise<Refusal | undefined> {
  const { claims } = call;
  for (;;) {
    const refusal = await claimEach(order.resources, call, terms);
    if (refusal === undefined) await order.complete?.(claims);
    const lost = claims.find((claim) => claim.lease.lost);
    // An earlier name can be lost during the wait for a later one, and is then worth taking again.
    const startsOver = lost !== undefined && lost !== claims.at(-1) && !lost.parent && now() < call.deadline;
    if (refusal === undefined && !startsOver) break;
    await Promise.allSettled(claims.splice(0).map(async (claim) => claim.release()));
    if (refusal !== undefined) return refusal;
  }
  if (fixed !== undefined && terms.renewed) {
    await Promise.all(claims.filter((claim) => !claim.parent).map((claim) => claim.lease.fix(fixed)));
  }
  return undefined;
}

async function claimEach(
  resources: readonly Resource[],
  call: Call,
  terms: Terms,
): Promise<Refusal | undefined> {
  // Nothing is awaited before a call that re-enters nothing joins its line, so calls queue in the order made.
  const held = claimsIn(call.scope);
  const reentered = resources.some((resource) => findClaim(held, resource))
    ? await reenter(resources, call)
    : undefined;
  if (reentered instanceof Refusal) return reentered;
  for (const resource of resources) {
    const base = reentered?.get(resource);
    if (base !== undefined && base.permits >= (resource.permits ?? 0)) continue;
    const lease = await resource.take(call, terms, base?.permits ?? 0);
    if (lease instanceof Refusal) return lease;
    addClaim(call, lease, resource, base);
  }
  return undefined;
}

function addClaim(call: Call, lease: Lease, resource: Resource, base: Claim | undefined): void {
  lease.subject = call.silent ? undefined : call.subject;
  call.claims.push(Claim.on(lease, resource, base));
}

/** Runs `fn` under the hold and releases it. The body's own error wins over a lost hold. */
export async function runAndRelease<T>(
  runtime: Runtime,
  acquiring: Promise<ActiveHold | Refusal>,
  fn: (hold: Hold) => T,
  toError: (refusal: Refusal) => Error,
): Promise<Awaited<T>> {
  const hold = await acquiring;
  if (hold instanceof Refusal) throw toError(hold);
  let result: Awaited<T>;
  try {
    const scope = hold.openScope();
    try {
      result = await runInScope(scope, () => fn(hold));
    } finally {
      hold.closeScope(scope);
    }
  } catch (error) {
    await hold.release().catch(ignore);
    throw lossBehind(error) ?? error;
  }
  try {
    await hold.release();
  } catch (error) {
    if (error instanceof LockLostError) throw error;
    // The work is done and was guarded throughout. Failing now would invite doing it twice.
    runtime.log.warn('release', `A release failed; it is retried until the lease ends. ${messageOf(error)}`);
  }
  return result;
}

/** Node's timers, streams and child processes wrap the reason of an aborted signal in an error of their own. */
function lossBehind(error: unknown): LockLostError | undefined {
  const { name, cause } = (error ?? {}) as Partial<Error>;
  return name === 'AbortError' && cause instanceof LockLostError ? cause : undefined;
}

/** Several names are renewed until all are held, so that their `leaseTime` starts together. */
function termsFor({ watchdog }: Runtime, fixed: number | undefined, resources: number): Terms {
  if (fixed === undefined) return watchdog;
  return resources === 1
    ? { duration: fixed, renewed: false }
    : { duration: Math.max(fixed, watchdog.duration), renewed: true };
}

/** The innermost claim that a live scope has on the resource. */
export function findClaim(
  claims: readonly Claim[],
  { runtime, key }: Pick<Resource, 'runtime' | 'key'>,
): Claim | undefined {
  return claims.find(({ resource }) => resource.key === key && resource.runtime === runtime);
}

async function reenter(resources: readonly Resource[], call: Call): Promise<Map<Resource, Claim> | Refusal> {
  const reentered = new Map<Resource, Claim>();
  for (const resource of resources) {
    // Looked up afresh, since a scope may end during the wait for an earlier turn.
    const outer = findClaim(claimsIn(call.scope), resource);
    if (outer === undefined) continue;
    if (outer.lease.lost) throw outer.lease.lost;
    if (resource.exclusive && !outer.exclusive) {
      throw new LockUpgradeError(
        `Cannot take the write lock ${quote(resource.name)} inside its read lock: two such callers would wait for each other. Take the write lock first.`,
      );
    }
    const claim = await outer.reenter(resource, call);
    if (claim instanceof Refusal) return claim;
    call.claims.push(claim);
    reentered.set(resource, claim);
  }
  return reentered;
}
