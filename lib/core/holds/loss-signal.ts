import { LockLostError } from '../errors.js';
import { type Owner, ownersIn, runInScope, type Scope } from './scope.js';

/** The abort signal of a hold or transaction. Until someone asks for it, it costs no controller, listener or timer. */
export class LossSignal {
  /** Each group of watched owners, and the functions that stop listening to them. */
  private readonly watches = new Map<readonly Owner[], (() => void)[]>();
  private controller: AbortController | undefined;

  constructor(private readonly owner: Owner) {
    this.watches.set([owner], []);
  }

  get signal(): AbortSignal {
    const { signal } = this.start();
    // Timers may not have run, so the clock is read again.
    for (const owner of [this.owner, ...[...this.watches.keys()].flat()]) this.check(owner);
    return signal;
  }

  /** The signal also aborts if one of the scope's owners is lost, until the returned function is called. */
  watch(scope: Scope): () => void {
    const owners = ownersIn(scope).filter(({ kind }) => kind !== 'internal');
    this.watches.set(owners, this.controller ? this.listen(owners) : []);
    return () => this.forget(owners);
  }

  abort(reason: Error): void {
    const controller = this.start();
    // A loss is noticed on shared timers and sockets. Listeners must not inherit the scope that started those.
    runInScope(undefined, () => controller.abort(reason));
  }

  stop(): void {
    for (const owners of this.watches.keys()) this.forget(owners);
  }

  private start(): AbortController {
    if (this.controller === undefined) {
      this.controller = new AbortController();
      for (const [owners, stops] of this.watches) stops.push(...this.listen(owners));
    }
    return this.controller;
  }

  private listen(owners: readonly Owner[]): (() => void)[] {
    for (const owner of owners) this.check(owner);
    return owners.filter(({ released }) => !released).map((owner) => owner.onLost(() => this.check(owner)));
  }

  private check({ loss }: Owner): void {
    if (loss !== undefined) this.abort(loss);
  }

  private forget(owners: readonly Owner[]): void {
    for (const stop of this.watches.get(owners) ?? []) stop();
    this.watches.delete(owners);
  }
}

/** Node's timers, streams and child processes wrap the reason of an aborted signal in an error of their own. */
export function lossBehind(error: unknown): LockLostError | undefined {
  const { name, cause } = (error ?? {}) as Partial<Error>;
  return name === 'AbortError' && cause instanceof LockLostError ? cause : undefined;
}
