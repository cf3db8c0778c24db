import { checkFunction } from '../arguments.js';
import { now } from '../clock.js';
import { LockLostError, quote } from '../errors.js';
import { type CallEvent, events } from '../events.js';
import type { Call } from '../waiting/call.js';
import type { Claim } from './claim.js';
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
  readonly #acquiredAt = now();
  /** The holds whose loss also aborts the signal. */
  #enclosing: ActiveHold[] | undefined;
  #controller: AbortController | undefined;
  #stopListening: (() => void)[] | undefined;
  #lossAtRelease: LockLostError | undefined;

  /** @param internal The library's own hold, which `currentHold()` and signals look past. */
  constructor(
    call: Call,
    readonly internal: boolean,
  ) {
    this.#claims = call.claims;
    this.#subject = call.subject;
    if (call.scope !== undefined) this.#enclose(call.scope);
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
    const isNew = this.#controller === undefined;
    const { signal } = (this.#controller ??= new AbortController());
    for (const hold of [this, ...(this.#enclosing ?? [])]) {
      if (isNew) this.#listenTo(hold);
      else if (hold.loss) this.abort(hold.loss);
    }
    return signal;
  }

  get fencingToken(): number | undefined {
    const tokens = this.#claims.map((claim) => claim.lease.fencingToken);
    return tokens.includes(undefined) ? undefined : Math.max(...(tokens as number[]));
  }

  release(): Promise<void> {
    if (this.released) return Promise.resolve();
    const loss = (this.#lossAtRelease = this.loss);
    this.released = true;
    this.#enclosing = undefined;
    if (this.#stopListening) for (const stop of this.#stopListening) stop();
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
    if (outer !== undefined) this.#enclose(outer);
    this.#countScope(1);
    return { hold: this, outer, open: true };
  }

  closeScope(scope: Scope): void {
    scope.open = false;
    // A task that outlives this scope must not keep a chain of ended ones alive.
    scope.outer = liveScope(scope.outer);
    this.#countScope(-1);
  }

  abort(reason: Error): void {
    const controller = (this.#controller ??= new AbortController());
    // A loss is noticed on shared timers and sockets. Listeners must not inherit the scope that started those.
    runInScope(undefined, () => controller.abort(reason));
  }

  #countScope(change: number): void {
    for (const claim of this.#claims) {
      claim.scopes += change;
      claim.lease.scopes += change;
    }
  }

  #enclose(scope: Scope): void {
    const enclosing = new Set(this.#enclosing?.filter((hold) => !hold.released || hold.loss));
    for (const hold of holdsIn(scope)) {
      if (hold === this || hold.internal || enclosing.has(hold)) continue;
      enclosing.add(hold);
      if (this.#controller !== undefined) this.#listenTo(hold);
    }
    this.#enclosing = [...enclosing];
  }

  #listenTo(hold: ActiveHold): void {
    const check = (): void => {
      if (hold.loss) this.abort(hold.loss);
    };
    check();
    if (hold.released) return;
    for (const { lease } of hold.claims) (this.#stopListening ??= []).push(lease.onLost(check));
  }
}

/** Every claim is released even if another fails, and a loss is the failure that matters most. */
async function releaseAll(claims: readonly Claim[]): Promise<void> {
  const outcomes = await Promise.allSettled(claims.map(async (claim) => claim.release()));
  const errors = outcomes.flatMap((outcome) =>
    outcome.status === 'rejected' ? [outcome.reason as Error] : [],
  );
  if (errors.length > 0) throw errors.find((error) => error instanceof LockLostError) ?? errors[0]!;
}
