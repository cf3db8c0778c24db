import { checkOptions, toCount } from '../core/arguments.js';
import { ignore } from '../core/clock.js';
import { LockLostError, messageOf, quote } from '../core/errors.js';
import type { PrimitiveKind } from '../core/events.js';
import { acquire, HOLD_OPTIONS, type HoldOptions, runAndRelease } from '../core/holds/acquire.js';
import type { Claim } from '../core/holds/claim.js';
import type { ActiveHold, Hold } from '../core/holds/hold.js';
import { runInScope } from '../core/holds/scope.js';
import { Call } from '../core/waiting/call.js';
import { noPermits, PERMIT_OPTIONS, type PermitOptions } from '../core/waiting/permits.js';
import { Refusal } from '../core/waiting/target.js';
import type { LeaderElection } from '../primitives/leader-election/leader-election.js';
import { checkVariant, type Lock, lockBusy, type LockVariant } from '../primitives/lock/lock.js';
import type {
  PermitExpirableSemaphore,
  PermitHoldOptions,
  PermitSemaphoreOptions,
} from '../primitives/permit-semaphore/permit-semaphore.js';
import {
  type RateLimiter,
  type RateLimiterOptions,
  toRate,
} from '../primitives/rate-limiter/rate-limiter.js';
import type { Demand, Ledger } from './ledger.js';
import { unsupported } from './unsupported.js';

interface Holdable<Options> {
  readonly kind: PrimitiveKind;
  readonly names: readonly string[];
  readonly options: readonly string[];
  readonly demands: (options: Options) => Demand[];
  readonly busy: (call: Call) => Error;
  readonly complete?: (claims: readonly Claim[]) => Promise<void>;
}

/** The three ways to take a hold, which locks and permits have under different names. */
interface Ways<Options> {
  around: <T>(fn: (hold: Hold) => T, options?: Options) => Promise<Awaited<T>>;
  take: (options?: Options) => Promise<ActiveHold>;
  tryTake: (options?: Options) => Promise<ActiveHold | null>;
}

function waysToHold<Options extends HoldOptions>(ledger: Ledger, holdable: Holdable<Options>): Ways<Options> {
  const { runtime } = ledger;
  const { kind, names, busy, complete } = holdable;
  const attempt = (defaultWait: number, options = {} as Options): [Call, Promise<ActiveHold | Refusal>] => {
    checkOptions(options, holdable.options, 'The options of the call');
    const call = new Call(kind, names.join(', '), options, defaultWait);
    const resources = holdable.demands(options).map((demand) => ledger.resource(demand));
    return [call, acquire({ runtime, resources, complete }, call, options.leaseTime)];
  };
  const begin = <H>(hold: H): H => {
    ledger.applyLosses(names);
    return hold;
  };
  return {
    async around<T>(fn: (hold: Hold) => T, options?: Options): Promise<Awaited<T>> {
      const [call, acquiring] = attempt(runtime.waitTime, options);
      return await runAndRelease(
        runtime,
        acquiring,
        (hold) => fn(begin(hold)),
        () => busy(call),
      );
    },
    async take(options) {
      const [call, acquiring] = attempt(runtime.waitTime, options);
      const hold = await acquiring;
      if (hold instanceof Refusal) throw busy(call);
      return begin(hold);
    },
    async tryTake(options) {
      const hold = await attempt(0, options)[1];
      return hold instanceof Refusal ? null : begin(hold);
    },
  };
}

let lastToken = 0;

async function fence(claims: readonly Claim[]): Promise<void> {
  lastToken++;
  for (const claim of claims) claim.fencingToken ??= claim.lease.fencingToken ??= lastToken;
}

export function fakeLock(ledger: Ledger, names: readonly string[], variant: LockVariant): Lock {
  checkVariant(variant);
  const { side, fenced } = variant;
  const name = names.join(', ');
  const exclusive = side !== 'read';
  const { around, take, tryTake } = waysToHold(ledger, {
    kind: exclusive ? 'lock' : 'read-lock',
    names,
    options: HOLD_OPTIONS,
    demands: () => names.map((each) => ({ name: each, key: `lock ${each}`, exclusive })),
    busy: (call) => lockBusy(name, call.waitTime, 'another caller in this test'),
    complete: fenced ? fence : undefined,
  });
  const isLocked = (each: string): boolean =>
    ledger.isBusy(each) ||
    ledger.live(`lock ${each}`).some((grant) => side === undefined || grant.exclusive === exclusive);

  return {
    name,
    withLock: around,
    lock: take,
    tryLock: tryTake,
    isLocked: async () => names.some(isLocked),
    remainTimeToLive: () => Promise.reject(unsupported('remainTimeToLive()')),
    async forceUnlock() {
      const locked = names.filter(isLocked);
      for (const each of locked) {
        ledger.faults.delete(each);
        ledger.evict(each, 'it was force-unlocked');
      }
      return locked.length > 0;
    },
  };
}

export function fakePermitSemaphore(
  ledger: Ledger,
  name: string,
  options: PermitSemaphoreOptions,
): PermitExpirableSemaphore {
  const limit = toCount(options?.permits, 'permits', 1);
  const key = `permits ${name}`;
  const { around, take, tryTake } = waysToHold<PermitHoldOptions>(ledger, {
    kind: 'permit',
    names: [name],
    options: [...HOLD_OPTIONS, 'permits'],
    demands: ({ permits = 1 }) => [
      { name, key, exclusive: true, limit, permits: toCount(permits, 'permits', 1, limit) },
    ],
    busy: noPermits,
  });
  return {
    name,
    withPermit: around,
    acquire: take,
    tryAcquire: tryTake,
    availablePermits: async () => (ledger.isBusy(name) ? 0 : limit - ledger.usedPermits(key)),
  };
}

/** Grants everything unless the name is busy. */
export function fakeRateLimiter(ledger: Ledger, name: string, options: RateLimiterOptions): RateLimiter {
  const { rate, per, burst } = toRate(options);
  const tryAcquire = async (wait: PermitOptions = {}): Promise<boolean> => {
    checkOptions(wait, PERMIT_OPTIONS, 'The options of a limiter call');
    wait.signal?.throwIfAborted();
    if (!ledger.isBusy(name)) ledger.taken.push(name);
    return !ledger.isBusy(name);
  };
  return {
    name,
    tryAcquire,
    async acquire(wait = {}) {
      if (!(await tryAcquire(wait))) throw noPermits(new Call('rate-limiter', name, wait, 0), per);
    },
    availablePermits: async () => (ledger.isBusy(name) ? 0 : (burst ?? rate)),
  };
}

/** There is no campaign: it leads unless the name is busy, and `onElected` runs only in `start()`. */
export function fakeElection(ledger: Ledger, name: string): LeaderElection {
  // Shared, so that jobs may overlap as they do under a real leader.
  const seat = fakeLock(ledger, [name], { side: 'read' });
  let started = false;
  let term: ActiveHold | null = null;
  const isLeader = (): boolean => started && !ledger.faults.has(name);
  const stop = async (): Promise<void> => {
    started = false;
    term?.abort(new LockLostError(`The election ${quote(name)} was stopped.`));
    await term?.release().catch(ignore);
  };
  ledger.runtime.onShutdown.add(() => void stop());
  return {
    name,
    get isLeader() {
      return isLeader();
    },
    async start(onElected) {
      started = true;
      if (!isLeader()) return;
      const hold = (term = (await runInScope(undefined, () => seat.lock())) as ActiveHold);
      hold.run(onElected).catch((error: unknown) => {
        if (!hold.signal.aborted) ledger.runtime.log.error(`The leader failed: ${messageOf(error)}`);
      });
    },
    stop,
    async runIfLeader<T>(job: (hold: Hold) => T): Promise<Awaited<T> | undefined> {
      if (!isLeader()) return undefined;
      return await (term?.held ? term.run(job) : seat.withLock(job));
    },
  };
}
