import type { ActiveHold } from './hold.js';
import { runInScope } from './scope.js';

interface Watch {
  readonly holds: readonly ActiveHold[];
  readonly stops: (() => void)[];
}

/** The signal of one hold. Until someone asks for it, it costs no controller, listener or timer. */
export class LossSignal {
  private readonly watches = new Set<Watch>();
  private controller: AbortController | undefined;

  constructor(private readonly owner: ActiveHold) {
    this.watch([owner]);
  }

  get signal(): AbortSignal {
    const { signal } = this.start();
    // Timers may not have run, so the clock is read again.
    for (const { holds } of this.watches) for (const hold of holds) this.check(hold);
    return signal;
  }

  /** The signal also aborts if one of these is lost, until the returned function is called. */
  watch(holds: readonly ActiveHold[]): () => void {
    const watch = { holds, stops: [] };
    this.watches.add(watch);
    if (this.controller !== undefined) this.listen(watch);
    return () => this.forget(watch);
  }

  abort(reason: Error): void {
    const controller = this.start();
    // A loss is noticed on shared timers and sockets. Listeners must not inherit the scope that started those.
    runInScope(undefined, () => controller.abort(reason));
  }

  stop(): void {
    for (const watch of this.watches) this.forget(watch);
    this.watches.add({ holds: [this.owner], stops: [] });
  }

  private start(): AbortController {
    if (this.controller === undefined) {
      this.controller = new AbortController();
      for (const watch of this.watches) this.listen(watch);
    }
    return this.controller;
  }

  private listen({ holds, stops }: Watch): void {
    for (const hold of holds) {
      this.check(hold);
      if (hold.released) continue;
      for (const { lease } of hold.claims) stops.push(lease.onLost(() => this.check(hold)));
    }
  }

  private check({ loss }: ActiveHold): void {
    if (loss !== undefined) this.abort(loss);
  }

  private forget(watch: Watch): void {
    this.watches.delete(watch);
    for (const stop of watch.stops.splice(0)) stop();
  }
}
