import { checkFunction } from '../arguments.js';
import { now } from '../clock.js';
import { LockLostError, quote } from '../errors.js';
import { type CallEvent, events } from '../events.js';
import type { Call } from '../waiting/call.js';
import type { Claim } from './claim.js';
import { LossSignal } from './loss-signal.js';
import { currentScope, holdsIn, liveScope, runInScope, type Scope } from './scope.js';

/** One acquisition of a lock or of permits. It, not the process, is the owner. */
export interface Hold extends AsyncDisposable {
  /** For a multi-lock, its names joined by `', '`. */
  readonly name: string;
  readonly names: readonly string[];
  /** False once released or lost. It reads the clock, so it is right even after a long pause. */
  readonly held: boolean;
  /** Aborts with `LockLostError` when this hold or one around it is lost, before the lease ends in Redis. */
  readonly signal: AbortSignal;
  /** Greater than that of any earlier holder. Undefined unless the lock is fenced. */
  readonly fencingToken: number | undefined;
  /** Rejects with `LockLostError` if the hold was lost. A second call does nothing. */
  release(): Promise<void>;
  /** Runs `fn` in this hold's scope, where calls for the same name re-enter. */
  run<T>(fn: (hold: Hold) => T): Promise<Awaited<T>>;
}

export class ActiveHold implements Hold {
  released = false;
  readonly #claims: readonly Claim[];
  readonly #subject: CallEvent;
  readonly #acquiredAt: number;
  #acquiredIn: Scope | undefined;
  #lossSignal: LossSignal | undefined;
  #lossAtRelease: LockLostError | undefined;

  /** @param internal The library's own hold, which `currentHold()` and signals look past. */
  constructor(
    call: Call,
    readonly internal: boolean,
  ) {
    this.#claims = call.claims;
    this.#subject = call.subject;
    this.#acquiredAt = events.released.hasSubscribers ? now() : call.startedAt;
    this.#acquiredIn = call.scope;
    if (call.scope !== undefined) this.#watcher.watch(enclosing(call.scope));
  }

  get claims(): readonly Claim[] {
    return this.#claims;
  }

  get name(): string {
    return this.#subject.name;
  }

  get names(): string[] {
    return [...new Set(this.#claims.map((claim) => claim.resource.name))].sort();
  }

  get held(): boolean {
    return !this.released && this.loss === undefined;
  }

  get loss(): LockLostError | undefined {
    if (this.released) return this.#lossAtRelease;
    for (const { lease } of this.#claims) if (lease.lost) return lease.lost;
    return undefined;
  }

  get signal(): AbortSignal {
    return this.#watcher.signal;
  }

  get fencingToken(): number | undefined {
    const tokens = this.#claims.map((claim) => claim.fencingToken);
    return tokens.includes(undefined) ? undefined : Math.max(...(tokens as number[]));
  }

  release(): Promise<void> {
    // Read first: noticing a loss calls listeners, and one of them may release this hold.
    const { loss } = this;
    if (this.released) return Promise.resolve();
    this.#lossAtRelease = loss;
    this.released = true;
    this.#acquiredIn = undefined;
    this.#lossSignal?.stop();
    if (events.released.hasSubscribers && !this.internal) {
      events.released.publish({ ...this.#subject, held: now() - this.#acquiredAt });
    }
    const claims = this.#claims;
    const released = (claims.length === 1 ? claims[0]!.release() : releaseAll(claims)) ?? Promise.resolve();
    return loss === undefined ? released : released.finally(() => Promise.reject(loss));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }

  async run<T>(fn: (hold: Hold) => T): Promise<Awaited<T>> {
    checkFunction(fn, 'The argument of run()');
    const scope = this.openScope();
    try {
      return await runInScope(scope, () => fn(this));
    } finally {
      this.closeScope(scope);
    }
  }

  openScope(): Scope {
    const { loss } = this;
    if (loss !== undefined) throw loss;
    if (this.released)
      throw new LockLostError(`The hold on ${quote(this.name)} was already released. Acquire it again.`);
    const outer = currentScope();
    const isElsewhere = outer !== undefined && outer !== this.#acquiredIn;
    this.#countScope(1);
    return {
      hold: this,
      outer,
      open: true,
      onClose: isElsewhere ? this.#watcher.watch(enclosing(outer)) : undefined,
    };
  }

  closeScope(scope: Scope): void {
    scope.open = false;
    scope.onClose?.();
    // A task that outlives this scope must not keep a chain of ended ones alive.
    scope.outer = liveScope(scope.outer);
    this.#countScope(-1);
  }

  abort(reason: Error): void {
    this.#watcher.abort(reason);
  }

  get #watcher(): LossSignal {
    return (this.#lossSignal ??= new LossSignal(this));
  }

  #countScope(change: number): void {
    for (const claim of this.#claims) {
      claim.scopes += change;
      claim.lease.scopes += change;
    }
  }
}

function enclosing(scope: Scope): ActiveHold[] {
  return holdsIn(scope).filter((hold) => !hold.internal);
}

/** Every claim is released even if another fails, and a loss is the failure that matters most. */
async function releaseAll(claims: readonly Claim[]): Promise<void> {
  const outcomes = await Promise.allSettled(claims.map(async (claim) => claim.release()));
  const errors = outcomes.flatMap((outcome) =>
    outcome.status === 'rejected' ? [outcome.reason as Error] : [],
  );
  if (errors.length > 0) throw errors.find((error) => error instanceof LockLostError) ?? errors[0]!;
}
