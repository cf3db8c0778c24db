import { checkFunction, type Duration, toLifetime } from '../arguments.js';
import { now } from '../clock.js';
import { LockLostError, naming } from '../errors.js';
import { type CallEvent, events } from '../events.js';
import { both, type HeldName } from './held-name.js';
import type { LeaseClient } from './lease.js';
import { LossSignal } from './loss-signal.js';
import {
  awaitInScope,
  closeScope,
  currentScope,
  type Owner,
  ownersIn,
  type Scope,
  type ScopedCall,
} from './scope.js';
import type { Transaction, TransactionUser } from './transactions.js';

/** One acquisition of a lock or of permits. The lock belongs to the hold, not to the process. */
export interface Hold extends AsyncDisposable {
  /** For a multi-lock, its names joined by `', '`. */
  readonly name: string;
  readonly names: readonly string[];
  /** False once released or lost. It reads the clock, so it is right even after a long pause. */
  readonly held: boolean;
  /** Aborts with `LockLostError` when this hold or one around it is lost, before the lease ends in Redis. */
  readonly signal: AbortSignal;
  /** Greater than that of any earlier holder. Undefined unless the lock is fenced. A permit has that of the lock around it. */
  readonly fencingToken: number | undefined;
  /** Rejects with `LockLostError` if the hold was lost. A second call does nothing. */
  release(): Promise<void>;
  /** A `leaseTime` hold now ends `duration` from now. Rejects with `LockLostError` if the hold is gone. */
  extend(duration: Duration): Promise<void>;
  /** Runs `fn` in this hold's scope, where calls for the same name re-enter. */
  run<T>(fn: (hold: Hold) => T): Promise<Awaited<T>>;
}

/** The innermost hold of the running call chain, or the innermost that covers `name`. */
export function currentHold(name?: string): Hold | undefined {
  const holds = ownersIn(currentScope()).filter(({ kind }) => kind === 'hold') as ActiveHold[];
  return holds.find((hold) => name === undefined || hold.name === name || hold.names.includes(name));
}

export class ActiveHold implements Hold, TransactionUser {
  readonly kind: Owner['kind'];
  released = false;
  committedAt: number | undefined;
  /** The hand-driven transactions that its method has sent statements to. */
  usedByHand: Set<Transaction> | undefined;
  // Truly private, so that logging a hold prints no password.
  readonly #heldNames: readonly HeldName[];
  readonly #subject: CallEvent;
  readonly #acquiredAt = now();
  readonly #keptBy: Transaction | undefined;
  #acquiredIn: Scope | undefined;
  #lossSignal: LossSignal | undefined;
  #lossAtRelease: LockLostError | undefined;

  /** @param keptBy The outermost transaction that keeps what this call took. */
  constructor(call: ScopedCall, heldNames: readonly HeldName[], keptBy: Transaction | undefined) {
    this.#keptBy = keptBy;
    this.kind = call.internal ? 'internal' : 'hold';
    this.#heldNames = heldNames;
    this.#subject = call.subject;
    this.#acquiredIn = call.scope;
    if (call.scope !== undefined) this.#watcher.watch(call.scope);
  }

  get heldNames(): readonly HeldName[] {
    return this.#heldNames;
  }

  get name(): string {
    return this.#subject.name;
  }

  get names(): string[] {
    return this.#heldNames.map((heldName) => heldName.lockable.name).sort();
  }

  get held(): boolean {
    return !this.released && this.loss === undefined;
  }

  get loss(): LockLostError | undefined {
    if (this.released) return this.#lossAtRelease;
    for (const { lost } of this.#heldNames) if (lost) return lost;
    return undefined;
  }

  get signal(): AbortSignal {
    return this.#watcher.signal;
  }

  get fencingToken(): number | undefined {
    if (this.#subject.kind === 'permit')
      return (ownersIn(this.#acquiredIn).find(({ kind }) => kind === 'hold') as ActiveHold | undefined)
        ?.fencingToken;
    const tokens = this.#heldNames.map((heldName) => heldName.fencingToken);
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
    if (events.released.hasSubscribers && this.kind === 'hold') this.#reportRelease();
    let released: Promise<void> | undefined;
    for (const heldName of this.#heldNames) released = both(released, heldName.release());
    released ??= Promise.resolve();
    return loss === undefined ? released : released.finally(() => Promise.reject(loss));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }

  async extend(duration: Duration): Promise<void> {
    const millis = toLifetime(duration, 'The argument of extend()');
    this.#requireHeld();
    const changes = this.#heldNames.flatMap(({ leases, ownLease }) =>
      leases.map((lease) => {
        // A renewed lease has no end, and one that was re-entered must not end sooner than its owner expects.
        const moves = lease === ownLease ? lease.endsAt < Infinity : lease.endsAt < now() + millis;
        return moves ? lease.endIn(millis) : lease.check();
      }),
    );
    await changes.reduce(both, undefined);
    if (this.loss) throw this.loss;
  }

  async run<T>(fn: (hold: Hold) => T): Promise<Awaited<T>> {
    checkFunction(fn, 'The argument of run()');
    const outer = currentScope();
    const scope = this.openScope();
    const stopWatching = outer && outer !== this.#acquiredIn ? this.#watcher.watch(outer) : undefined;
    try {
      return await awaitInScope(scope, () => fn(this));
    } finally {
      stopWatching?.();
      this.closeScope(scope);
    }
  }

  openScope(): Scope {
    this.#requireHeld();
    for (const heldName of this.#heldNames) heldName.countScope(1);
    return { owner: this, outer: currentScope(), open: true };
  }

  closeScope(scope: Scope): void {
    closeScope(scope);
    for (const heldName of this.#heldNames) heldName.countScope(-1);
  }

  onStatement(transaction: Transaction): void {
    if (transaction.byHand) (this.usedByHand ??= new Set()).add(transaction);
  }

  heldNameFor(client: LeaseClient, key: string): HeldName | undefined {
    return this.#heldNames.find((heldName) => heldName.client === client && heldName.lockable.key === key);
  }

  onLost(listener: () => void): () => void {
    const stops = this.#heldNames.flatMap(({ leases }) => leases.map((lease) => lease.onLost(listener)));
    return () => stops.forEach((stop) => stop());
  }

  abort(reason: Error): void {
    this.#watcher.abort(reason);
  }

  get #watcher(): LossSignal {
    return (this.#lossSignal ??= new LossSignal(this));
  }

  #reportRelease(): void {
    const publish = (): void => events.released.publish({ ...this.#subject, held: now() - this.#acquiredAt });
    if (this.#keptBy?.released === false)
      this.#keptBy.atEnd(this.#heldNames[0]!.client, `hold ${this.#subject.id}`, publish);
    else publish();
  }

  #requireHeld(): void {
    const { loss } = this;
    if (loss !== undefined) throw loss;
    if (this.released)
      throw new LockLostError(...naming`The hold ${this.name} was already released. Acquire it again.`);
  }
}
