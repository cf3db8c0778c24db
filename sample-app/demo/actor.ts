import { AsyncLocalStorage } from 'node:async_hooks';
import { EventEmitter, once } from 'node:events';

type DatabaseStep = 'load' | 'write';
type CacheStep = 'hit' | 'miss' | 'store' | 'delete';
type LockStep = 'wait' | 'acquire' | 'release';
export type StepKind = DatabaseStep | CacheStep | LockStep | 'call' | 'stall' | 'return';

export interface Step {
  kind: StepKind;
  price?: number;
  /** Milliseconds on the machine's monotonic clock, which the replicas share. */
  at: number;
  /** How many of the actor's calls took this step. */
  times: number;
}

const current = new AsyncLocalStorage<Actor>();

export const currentActor = (): Actor | undefined => current.getStore();

/** A reader or writer in a scenario. Probes find it through the async context, so patterns know nothing of it. */
export class Actor {
  readonly steps: Step[] = [];
  private readonly events = new EventEmitter().setMaxListeners(0);

  constructor(private stalls: boolean) {}

  run<Result>(work: () => Result): Result {
    return current.run(this, work);
  }

  record(kind: StepKind, price?: number): void {
    const same = this.steps.find((step) => step.kind === kind && step.price === price);
    if (same) same.times++;
    else this.steps.push({ kind, price, at: Number(process.hrtime.bigint()) / 1e6, times: 1 });
    this.events.emit(kind);
  }

  reaches(kind: StepKind): Promise<unknown> {
    return once(this.events, kind);
  }

  /** Stands for a garbage collection, a slow network or a busy machine. */
  async stallIfAsked(): Promise<void> {
    if (!this.stalls) return;
    this.record('stall');
    await once(this.events, 'resume');
  }

  resume(): void {
    this.stalls = false;
    this.events.emit('resume');
  }
}
